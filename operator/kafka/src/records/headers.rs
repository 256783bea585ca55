//! Reads record headers. rdkafka's accessor panics on a header name that is not UTF-8, which any producer can send.
//! This is the only `unsafe` code in weir.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use rdkafka::bindings as sys;
use rdkafka::message::BorrowedMessage;

pub(super) fn read_headers(message: &BorrowedMessage<'_>) -> Vec<(String, Option<Vec<u8>>)> {
    const NO_ERROR: sys::rd_kafka_resp_err_t = sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
    let mut native_headers = null_mut();
    // SAFETY: the message is alive, its headers live as long, and each is copied out. The codes are librdkafka's own.
    unsafe {
        if sys::rd_kafka_message_headers(message.ptr(), &mut native_headers) != NO_ERROR {
            return Vec::new();
        }
        let read_header = |index| {
            let (mut name, mut value, mut size) = (null(), null(), 0);
            (sys::rd_kafka_header_get_all(native_headers, index, &mut name, &mut value, &mut size) == NO_ERROR).then(
                || {
                    let value =
                        (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size).to_vec());
                    (CStr::from_ptr(name).to_string_lossy().into_owned(), value)
                },
            )
        };
        (0..sys::rd_kafka_header_cnt(native_headers)).filter_map(read_header).collect()
    }
}
