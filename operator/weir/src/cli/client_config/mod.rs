//! Reads the file of `--kafka-config`: a Java `client.properties` or a kcat (librdkafka) file.
//!
//! Values may be secrets, so the only values that a message contains are file paths.

mod jaas;
mod keys;
mod parse;
mod properties;
mod sasl;
mod stores;
#[cfg(test)]
mod tests;
mod tls;
mod translate;

use std::path::Path;

use anyhow::anyhow;
use weir_kafka::ConnectionConfig;

use super::input::SourceFile;
use translate::{Environment, translate_properties};

/// Reads the file at `path`, and prints its warnings to standard error.
pub fn read_client_config(path: &Path) -> anyhow::Result<ConnectionConfig> {
    let (file_name, bytes) = SourceFile::read_bytes(path)?;
    let aws_region = ["AWS_REGION", "AWS_DEFAULT_REGION"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|region| !region.is_empty()));
    let environment = Environment {
        aws_region: aws_region.as_deref(),
        path_exists: &|path| Path::new(path).exists(),
        read_file: &|path| Ok(SourceFile::read_bytes(Path::new(path))?.1),
    };
    let translation = parse::parse_properties(&bytes)
        .and_then(|properties| translate_properties(&properties, &environment))
        .map_err(|error| anyhow!(error.format_message(&file_name)))?;
    for warning in &translation.warnings {
        eprintln!("warning: {}", warning.format_message(&file_name));
    }
    let mut connection = ConnectionConfig::default();
    for (key, value) in &translation.properties {
        connection.set(key, value);
    }
    connection.validate().map_err(|failure| anyhow!("{file_name}: {failure}"))?;
    Ok(connection)
}
