//! End-to-end tests: weir against three real Kafka brokers and a real Kubernetes API server, which together are a
//! stack. Three stacks run in parallel. Each test has exclusive use of one, because it starts its own operator, which
//! watches every namespace.

mod accounts;
mod acls;
mod admin_api;
mod adoption;
mod argo_cd;
mod chart;
mod client_config;
mod connections;
mod deletion;
mod dlq_commands;
mod effective_access;
mod environment;
mod held_changes;
mod impact;
mod import;
mod invalid_input;
mod java_applications;
mod kafka_contract;
mod leader_election;
mod ledger;
mod malformed_responses;
mod managed_kafka;
mod metrics_endpoint;
mod migrations;
mod monitoring;
mod outages;
mod permissions;
mod plan_command;
mod policy;
mod provisioning;
mod quotas;
mod replay;
mod retention;
mod revocation;
mod rule_enforcement;
mod spec_updates;
mod status_command;
mod subscriptions;
mod tenant_isolation;
mod token_authentication;
mod webhook;
