//! Drops librdkafka handles in the background. Destroying a handle joins its threads, which must not block an async
//! task.

use std::ops::Deref;

/// A value that is dropped on a dedicated thread.
pub(crate) struct BackgroundDrop<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> BackgroundDrop<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send + 'static> Deref for BackgroundDrop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes the value")
    }
}

impl<T: Send + 'static> Drop for BackgroundDrop<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        // If the thread can't be spawned, the closure and its value are dropped on the current thread.
        let _ = std::thread::Builder::new().name("kafka-close".to_owned()).spawn(move || drop(value));
    }
}
