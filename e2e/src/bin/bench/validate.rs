//! Times `weir validate` on one stream and on many. Its floor is the program's startup time.

use anyhow::Result;
use serde_json::json;
use weir_e2e::binary::build_weir_command;
use weir_e2e::process::Sandbox;

use crate::commands::{time_command, to_yaml};
use crate::report::{print_row, print_table_header};
use crate::workload::build_streams;

pub fn run() -> Result<()> {
    let sandbox = Sandbox::new("bench-validate")?;
    print_table_header(
        "`weir validate` (ms)",
        &["Streams", "Valid, one file", "Valid, a file each", "Invalid, one file"],
    );
    for count in [1, 1_000, 10_000] {
        let (items, directory) = (build_streams("s", count), sandbox.data_directory.join(count.to_string()));
        std::fs::create_dir(&directory)?;
        items.iter().try_for_each(|item| {
            anyhow::Ok(std::fs::write(directory.join(format!("{}.yaml", item.name)), to_yaml(item)?)?)
        })?;
        let file = |name: &str, key: Option<&str>| {
            sandbox.write(
                name,
                items.iter().map(|item| to_yaml(&item.with_fields(json!({"key": key})))).collect::<Result<String>>()?,
            )
        };
        let inputs = [(file("good.yaml", Some("id"))?, 0), (directory, 0), (file("wrong.yaml", None)?, 1)];
        let times = inputs
            .iter()
            .map(|(path, code)| time_command(build_weir_command().args(["validate", "-f"]).arg(path), *code, ""));
        print_row(&count.to_string(), times.collect::<Result<Vec<_>>>()?);
    }
    println!(
        "\nStarting the program alone takes {:.0} ms.",
        time_command(build_weir_command().arg("--version"), 0, "weir")?
    );
    Ok(())
}
