//! Runs the contract suite against real brokers, which verifies the behavior that the simulation's fake Kafka assumes.

use crate::environment::*;

#[test]
fn real_kafka_passes_the_contract_suite() -> Result<()> {
    let environment = TestEnvironment::without_operator();
    weir_simulation::contract::check_contract(&mut weir_e2e::contract::RealKafka::connect(
        environment.kafka.sasl_ssl_connection("weir"),
    )?);
    Ok(())
}
