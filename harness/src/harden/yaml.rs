//! Changes a YAML or JSON document to hold other data, and touches only the parts that differ.

use serde_json::Value;
use yaml_edit::{Document, YamlFile, YamlNode};

pub fn read(text: &str) -> Option<Value> {
    serde_saphyr::from_str(text).ok()
}

/// `None` if the text could not be made to hold exactly `new`, as where an anchor would carry a change elsewhere.
pub fn rewrite(text: &str, new: &Value) -> Option<String> {
    if serde_json::from_str::<Value>(text).is_ok() {
        return Some(format!("{new:#}\n"));
    }
    [true, false].into_iter().find_map(|in_blocks| {
        let file: YamlFile = text.parse().ok()?;
        change(&YamlNode::Mapping(file.document()?.as_mapping()?), &read(text)?, new, in_blocks)?;
        Some(file.to_string()).filter(|changed| read(changed).as_ref() == Some(new))
    })
}

/// On one line, so that it needs no indentation.
fn flow(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(", ");
    let is_plain = |key: &str| key.chars().all(|c| c.is_ascii_alphabetic());
    match value {
        Value::Array(items) => format!("[{}]", list(items.iter().map(flow).collect())),
        Value::Object(fields) if fields.keys().all(|key| is_plain(key)) => {
            format!("{{{}}}", list(fields.iter().map(|(key, value)| format!("{key}: {}", flow(value))).collect()))
        }
        _ => value.to_string(),
    }
}

/// A line for each field, or for each item of a list of objects. What is inside those is on one line.
fn block(value: &Value) -> Option<String> {
    let lines =
        |value: &Value| Some(Vec::from_iter(value.as_object()?.iter().map(|(key, it)| format!("{key}: {}", flow(it)))));
    match value {
        Value::Array(items) => {
            items.iter().map(|item| Some(format!("\n  - {}", lines(item)?.join("\n    ")))).collect()
        }
        _ => Some(format!("\n  {}", lines(value)?.join("\n  "))),
    }
}

fn node(value: &Value, in_block: bool) -> Option<YamlNode> {
    let text = block(value).filter(|_| in_block).unwrap_or_else(|| format!(" {}", flow(value)));
    format!("value:{text}\n").parse::<Document>().ok()?.as_mapping()?.get("value")
}

/// `None` if `at` cannot be changed in place, so that it must be replaced whole.
fn change(at: &YamlNode, old: &Value, new: &Value, in_blocks: bool) -> Option<()> {
    match (at, old, new) {
        _ if old == new => {}
        (YamlNode::Mapping(mapping), Value::Object(old), Value::Object(new)) if !new.is_empty() => {
            for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
                let existing = mapping.get(key.as_str()).zip(old.get(key));
                if existing.and_then(|(at, old)| change(&at, old, value, in_blocks)).is_none() {
                    mapping.set(key.as_str(), node(value, in_blocks && !mapping.is_flow_style())?);
                }
            }
            old.keys().filter(|key| !new.contains_key(*key)).for_each(|key| drop(mapping.remove(key.as_str())));
        }
        (YamlNode::Sequence(sequence), Value::Array(old), Value::Array(new)) if !new.is_empty() => {
            if new.len() < old.len() {
                let gone = (0..old.len()).rev().filter(|index| !new.contains(&old[*index]));
                gone.for_each(|index| drop(sequence.remove(index)));
                return Some(());
            }
            for (index, value) in new.iter().enumerate() {
                match sequence.get(index).zip(old.get(index)) {
                    Some((at, old)) if change(&at, old, value, in_blocks).is_some() => {}
                    Some(_) => drop(sequence.set(index, node(value, false)?)),
                    None => sequence.push(node(value, false)?),
                }
            }
        }
        _ => return None,
    }
    Some(())
}
