//! The import direction between the modules of each layered crate.

use std::fs;
use std::path::{Path, PathBuf};

fn get_repository_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The first segment of each path in `source` that starts with `prefix`, also inside a `{a, b::c}` group.
fn find_path_roots(source: &str, prefix: &str) -> Vec<String> {
    let take_identifier = |text: &str| {
        text.trim_start().chars().take_while(|character| character.is_alphanumeric() || *character == '_').collect()
    };
    let mut roots = Vec::new();
    for (index, _) in source.match_indices(prefix) {
        let path = &source[index + prefix.len()..];
        if !path.starts_with('{') {
            roots.push(take_identifier(path));
            continue;
        }
        let mut depth = 0;
        for (offset, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => roots.push(take_identifier(&path[offset + 1..])),
                _ => {}
            }
        }
    }
    roots.retain(|root: &String| !root.is_empty());
    roots
}

/// The top-level items that `source` imports. `depth` is the number of modules between its file and the crate's root.
fn find_imports(source: &str, depth: usize) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    [find_path_roots(&code, "crate::"), find_path_roots(&code, &"super::".repeat(depth))].concat()
}

/// Each import in `source_directory` of a module that `lib.rs` doesn't declare in an earlier paragraph.
fn find_violations(source_directory: &Path) -> Vec<String> {
    let library = fs::read_to_string(source_directory.join("lib.rs")).unwrap();
    let parse_declaration = |line: &str| Some(line.strip_prefix("pub mod ")?.strip_suffix(';')?.to_owned());
    let layers: Vec<Vec<String>> =
        library.split("\n\n").map(|paragraph| paragraph.lines().filter_map(parse_declaration).collect()).collect();
    let find_layer = |module: &str| layers.iter().position(|layer| layer.iter().any(|name| name == module));

    let mut violations = Vec::new();
    for entry in walkdir::WalkDir::new(source_directory).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let relative_path = path.strip_prefix(source_directory).unwrap().with_extension("");
        let segments: Vec<_> =
            relative_path.iter().filter_map(|name| name.to_str()).filter(|name| *name != "mod").collect();
        if !path.is_file() || matches!(segments[0], "lib" | "bin") {
            continue;
        }
        let module = segments[0];
        let layer = find_layer(module).unwrap_or_else(|| panic!("lib.rs has no `pub mod {module};`"));
        for import in find_imports(&fs::read_to_string(&path).unwrap(), segments.len()) {
            if import != module && find_layer(&import).is_none_or(|imported_layer| imported_layer >= layer) {
                violations.push(format!("{} imports {import}", relative_path.display()));
            }
        }
    }
    violations
}

#[test]
fn each_module_imports_only_lower_layers() {
    for directory in ["operator/core/src", "operator/kafka/src", "operator/controller/src", "e2e/src"] {
        assert_eq!(find_violations(&get_repository_root().join(directory)), [""; 0], "in {directory}");
    }
}

#[test]
fn an_import_of_a_higher_or_equal_layer_is_reported_in_every_syntax() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("low")).unwrap();
    for (path, source) in [
        ("lib.rs", "pub mod low;\n\npub mod left;\npub mod right;\n"),
        ("low/mod.rs", "use super::left;\n// See crate::right.\n"),
        ("low/inner.rs", "use super::Item;\nuse super::super::left;\nuse crate::{\nlow::{a, b},\nright::Item,\n};\n"),
        ("left.rs", "use crate::low::Item;\nfn run() { crate::right::run() }\n"),
        ("right.rs", "use crate::{low, root_function};\n"),
    ] {
        fs::write(directory.path().join(path), source).unwrap();
    }
    let expected = [
        "left imports right",
        "low/inner imports right",
        "low/inner imports left",
        "low/mod imports left",
        "right imports root_function",
    ];
    assert_eq!(find_violations(directory.path()), expected);
}
