//! A seeded property test of the Admin client. A proxy in front of the real brokers damages their responses. Every call
//! must return without a panic, and the client must recover when the responses are intact again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpListener, TcpStream};
use weir_core::domain::OffsetSpec;
use weir_e2e::runtime::block_on;
use weir_e2e::stack::kafka::Listener;
use weir_kafka::{AclFilter, AdminClient};

use crate::environment::*;

const SEED_COUNT: u64 = 60;
const DAMAGE_PROBABILITY: f64 = 0.2;
const LOOPBACK_HOST: &[u8] = b"127.0.0.1";
/// The correlation id, the header's tagged fields and the throttle time. A random throttle would only make the test slow.
const PRESERVED_PREFIX_BYTES: usize = 9;

/// A way to damage one response.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    /// The length prefix matches the shortened body.
    TruncateBody,
    /// The connection closes within the frame.
    TruncateFrame,
    OversizedLength,
    /// The response is sent after the next one, or with the next one's correlation id if no next one comes.
    Reorder,
    Duplicate,
    /// Random bytes change. The result may be a valid response with other values.
    Corrupt,
}

/// The state that the proxy's connections share.
struct Proxy {
    damage: Damage,
    rng: Mutex<SmallRng>,
    is_damaging: AtomicBool,
    damaged_count: AtomicUsize,
    /// Each broker's port, with the port of its proxy.
    ports: Vec<(u16, u16)>,
}

impl Proxy {
    /// Replaces the brokers' addresses in `frame` with the proxy's. Returns whether it contains any address.
    fn rewrite_addresses(&self, frame: &mut [u8]) -> bool {
        let encode_address = |port: u16| [LOOPBACK_HOST, &i32::from(port).to_be_bytes()].concat();
        for (broker_port, proxy_port) in &self.ports {
            let (original, replacement) = (encode_address(*broker_port), encode_address(*proxy_port));
            while let Some(index) = frame.windows(original.len()).position(|window| window == original) {
                frame[index..][..original.len()].copy_from_slice(&replacement);
            }
        }
        frame.windows(LOOPBACK_HOST.len()).any(|window| window == LOOPBACK_HOST)
    }

    /// Returns the bytes to send for the next response of `broker`, and whether to close the connection after them.
    async fn read_response(&self, broker: &mut OwnedReadHalf) -> std::io::Result<(Vec<u8>, bool)> {
        let mut frame = read_frame(broker).await?;
        // A corrupted address would send the client to an arbitrary host.
        let has_addresses = self.rewrite_addresses(&mut frame);
        let mut rng = SmallRng::from_rng(&mut *self.rng.lock().unwrap());
        let is_exempt = self.damage == Damage::Corrupt && (has_addresses || frame.len() <= PRESERVED_PREFIX_BYTES);
        if is_exempt || !self.is_damaging.load(Ordering::Relaxed) || !rng.random_bool(DAMAGE_PROBABILITY) {
            return Ok((add_length_prefix(&frame), false));
        }
        self.damaged_count.fetch_add(1, Ordering::Relaxed);
        let cut = rng.random_range(0..frame.len());
        Ok(match self.damage {
            Damage::TruncateBody => (add_length_prefix(&frame[..cut]), false),
            Damage::TruncateFrame => (add_length_prefix(&frame)[..cut].to_vec(), true),
            Damage::OversizedLength => (rng.random_range(100_000_001..=u32::MAX).to_be_bytes().to_vec(), false),
            Damage::Duplicate => (add_length_prefix(&frame).repeat(2), false),
            Damage::Reorder => match tokio::time::timeout(Duration::from_millis(20), read_frame(broker)).await {
                Ok(next_frame) => ([add_length_prefix(&next_frame?), add_length_prefix(&frame)].concat(), true),
                Err(_) => {
                    frame[3] = frame[3].wrapping_add(1);
                    (add_length_prefix(&frame), true)
                }
            },
            Damage::Corrupt => {
                for _ in 0..3 {
                    let index = rng.random_range(PRESERVED_PREFIX_BYTES..frame.len());
                    frame[index] = *[0, 0x7f, 0xff, rng.random()].choose(&mut rng).unwrap();
                }
                (add_length_prefix(&frame), false)
            }
        })
    }

    async fn forward_connection(self: Arc<Self>, client: TcpStream, broker_port: u16) -> std::io::Result<()> {
        let broker = TcpStream::connect(("127.0.0.1", broker_port)).await?;
        client.set_nodelay(true).and_then(|()| broker.set_nodelay(true))?;
        let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
            (client.into_split(), broker.into_split());
        let forward_responses = async {
            loop {
                let (bytes, closes) = self.read_response(&mut from_broker).await?;
                to_client.write_all(&bytes).await?;
                if closes {
                    return Ok(());
                }
            }
        };
        tokio::select! {
            result = forward_responses => result,
            result = tokio::io::copy(&mut from_client, &mut to_broker) => result.map(drop),
        }
    }
}

async fn read_frame(socket: &mut OwnedReadHalf) -> std::io::Result<Vec<u8>> {
    let mut frame = vec![0; socket.read_u32().await? as usize];
    socket.read_exact(&mut frame).await.map(|_| frame)
}

fn add_length_prefix(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

/// Makes one call of each kind concurrently. Returns each result as text, or `None` if the call or an item failed.
async fn make_calls(client: &AdminClient) -> [Option<String>; 7] {
    fn format_result<T: std::fmt::Debug, E>(result: Result<T, E>) -> Option<String> {
        result.ok().map(|value| format!("{value:?}")).filter(|text| !text.contains("Err("))
    }
    let (config_keys, all_acls) = (BTreeSet::from(["retention.ms".to_owned()]), AclFilter::default());
    let missing_acl = [Change::DeleteAcl(ResourcePattern::topic("missing").sentinel_acl())];
    let (topics, acls, users, end_offsets, committed_offsets, groups, deletions) = tokio::join!(
        client.describe_topics(&[TOPIC, "missing"], &config_keys),
        client.list_acls(&all_acls),
        client.describe_users(&["weir", "missing"]),
        client.list_offsets(OffsetSpec::Latest, TOPIC, 3),
        client.list_offsets(OffsetSpec::Committed("missing".to_owned()), TOPIC, 3),
        client.describe_groups(&["missing"]),
        client.apply_changes(&missing_acl, &|| true),
    );
    [
        format_result(topics),
        format_result(acls.map(BTreeSet::from_iter)),
        format_result(users),
        format_result(end_offsets),
        format_result(committed_offsets),
        format_result(Ok::<_, ()>(groups)),
        format_result(Ok::<_, ()>(deletions)),
    ]
}

/// Runs the calls through a new proxy, and returns its kind of damage and the number of damaged responses.
async fn run_seed(environment: &TestEnvironment, seed: u64, expected: &[Option<String>; 7]) -> Result<(Damage, usize)> {
    use Damage::*;
    let damage = [TruncateBody, TruncateFrame, OversizedLength, Reorder, Duplicate, Corrupt][seed as usize % 6];
    let (mut listeners, mut ports) = (Vec::new(), Vec::new());
    for address in environment.kafka.addresses(Listener::SaslPlaintext) {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        ports.push((address.parse::<std::net::SocketAddr>()?.port(), listener.local_addr()?.port()));
        listeners.push(listener);
    }
    let rng = Mutex::new(SmallRng::seed_from_u64(seed));
    let proxy =
        Arc::new(Proxy { damage, rng, is_damaging: true.into(), damaged_count: 0.into(), ports: ports.clone() });
    let mut accept_tasks = tokio::task::JoinSet::new();
    for (listener, (broker_port, _)) in listeners.into_iter().zip(ports.clone()) {
        let proxy = proxy.clone();
        accept_tasks.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(proxy.clone().forward_connection(client, broker_port));
            }
        });
    }
    let mut connection = environment.kafka.sasl_plaintext_connection("weir");
    connection.set("bootstrap.servers", &format!("127.0.0.1:{}", ports[0].1));
    let client = AdminClient::new(&connection)?;

    for _ in 0..3 {
        for (actual, expected) in make_calls(&client).await.iter().zip(expected) {
            let is_correct = actual.is_none() || actual == expected || damage == Corrupt;
            ensure!(is_correct, "seed {seed}, {damage:?}: expected {expected:?} or an error, got {actual:?}");
        }
    }
    proxy.is_damaging.store(false, Ordering::Relaxed);
    // A corrupted ApiVersions response stays in effect for its connection.
    while damage != Corrupt && make_calls(&client).await != *expected {}
    Ok((damage, proxy.damaged_count.load(Ordering::Relaxed)))
}

#[test]
fn damaged_responses_cause_errors_but_no_panic_hang_or_wrong_result() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    environment.admin.create_topic(TOPIC, 3, 3, &[])?;
    environment.admin.apply_changes([Change::CreateAcl(ResourcePattern::topic(TOPIC).sentinel_acl())])?;
    let expected = wait_until(|| {
        let results = block_on(make_calls(&environment.admin.client));
        ensure!(results.iter().all(Option::is_some), "a call failed without the proxy: {results:?}");
        Ok(results)
    })?;

    let mut damaged_counts: BTreeMap<String, usize> = BTreeMap::new();
    for seeds in Vec::from_iter(0..SEED_COUNT).chunks(12) {
        let runs = futures::future::try_join_all(seeds.iter().map(|seed| run_seed(&environment, *seed, &expected)));
        let results = block_on(async { tokio::time::timeout(weir_e2e::wait::get_timeout(), runs).await });
        for (damage, count) in results.unwrap_or_else(|_| panic!("a call hangs with one of the seeds {seeds:?}"))? {
            *damaged_counts.entry(format!("{damage:?}")).or_default() += count;
        }
    }
    assert!(damaged_counts.values().all(|count| *count >= 20), "too few responses were damaged: {damaged_counts:?}");
    Ok(())
}
