//! Every object that the released CRDs accepted must be valid under the current CRDs. Never edit the fixture.

use crate::support::*;

pub fn read_released_crds() -> Vec<Value> {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/crds-0.1");
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| parse_yaml(&std::fs::read_to_string(path).unwrap())).collect()
}

/// Whether each item of the list `subset` is in the list `superset`. An absent list is empty.
fn is_subset(subset: &Value, superset: &Value) -> bool {
    let mut items = subset.as_array().into_iter().flatten();
    items.all(|item| superset.as_array().is_some_and(|superset| superset.contains(item)))
}

fn list_cel_rules(validations: &Value) -> Value {
    validations.as_array().into_iter().flatten().map(|validation| validation["rule"].clone()).collect()
}

/// The paths of the keywords by which `new` could reject, prune or change a value that `old` accepts. A keyword that
/// this function doesn't know must be equal in both.
fn find_breaking_changes(old: &Value, new: &Value, path: &str) -> Vec<String> {
    let (Some(old_keywords), Some(new_keywords)) = (old.as_object(), new.as_object()) else {
        return vec![path.to_owned()];
    };
    let mut changes = Vec::new();
    for keyword in std::collections::BTreeSet::from_iter(old_keywords.keys().chain(new_keywords.keys())) {
        let (before, after) = (&old[keyword], &new[keyword]);
        let bounds = before.as_f64().zip(after.as_f64());
        let is_compatible = match keyword.as_str() {
            "description" => true,
            "properties" => {
                for (name, property) in before.as_object().into_iter().flatten() {
                    changes.extend(find_breaking_changes(property, &after[name], &format!("{path}.{name}")));
                }
                // A default would be added to every stored object.
                let mut properties = after.as_object().into_iter().flatten();
                !properties.any(|(name, property)| before.get(name).is_none() && property.get("default").is_some())
            }
            "items" | "additionalProperties" => {
                changes.extend(find_breaking_changes(before, after, &format!("{path}[]")));
                true
            }
            "required" => is_subset(after, before),
            "enum" => after.is_null() || before.is_array() && is_subset(before, after),
            "x-kubernetes-validations" => is_subset(&list_cel_rules(after), &list_cel_rules(before)),
            "minimum" | "minItems" | "minLength" => after.is_null() || bounds.is_some_and(|(old, new)| new <= old),
            "maximum" | "maxItems" | "maxLength" => after.is_null() || bounds.is_some_and(|(old, new)| new >= old),
            "nullable" => *after == true || *before != true,
            _ => before == after,
        };
        if !is_compatible {
            changes.push(format!("{path}: {keyword}"));
        }
    }
    changes
}

#[test]
fn every_object_that_was_valid_in_the_release_is_valid_now() {
    let current: Vec<Value> = weir_crds::build_crds().iter().map(|crd| json!(crd)).collect();
    let released = read_released_crds();
    assert_eq!(released.len(), 6);
    for old in &released {
        let name = old["metadata"]["name"].as_str().unwrap();
        let new = current.iter().find(|new| new["metadata"]["name"] == name).unwrap();
        for field in ["group", "names", "scope"] {
            assert_eq!(old["spec"][field], new["spec"][field], "{name}");
        }
        let (old, new) = (&old["spec"]["versions"][0], &new["spec"]["versions"][0]);
        for field in ["name", "served", "storage", "subresources"] {
            assert_eq!(old[field], new[field], "{name}");
        }
        let schemas = [old, new].map(|version| &version["schema"]["openAPIV3Schema"]);
        assert_eq!(find_breaking_changes(schemas[0], schemas[1], name), [""; 0]);
    }
}

#[test]
fn the_comparison_reports_each_kind_of_breaking_change_and_no_relaxation() {
    for (strict, lenient) in [
        ("{properties: {}}", "{properties: {a: {type: string}}}"),
        ("{required: [a]}", "{}"),
        ("{enum: [A]}", "{enum: [A, B]}"),
        ("{enum: [A]}", "{}"),
        ("{minimum: 1}", "{minimum: 0}"),
        ("{maxLength: 5}", "{}"),
        ("{items: {maximum: 5}}", "{items: {maximum: 6}}"),
        ("{}", "{nullable: true}"),
        ("{x-kubernetes-validations: [{rule: 'self == oldSelf'}]}", "{}"),
    ] {
        assert_eq!(find_breaking_changes(&parse_yaml(lenient), &parse_yaml(strict), "").len(), 1, "{strict}");
        assert_eq!(find_breaking_changes(&parse_yaml(strict), &parse_yaml(lenient), ""), [""; 0], "{lenient}");
    }
    for (old, new) in [
        ("{type: string}", "{type: integer}"),
        ("{}", "{pattern: a}"),
        ("{properties: {}}", "{properties: {a: {default: 1}}}"),
    ] {
        assert_eq!(find_breaking_changes(&parse_yaml(old), &parse_yaml(new), "").len(), 1, "{new}");
    }
}
