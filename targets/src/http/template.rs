//! Request bodies and URLs with placeholders, such as `{/policy/timeoutMs / 1000}`.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use serde_json::Value;

/// The keys under which placeholders find the replies to the create call and to the run.
pub(super) const CREATED: &str = "created";
pub(super) const RAN: &str = "ran";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug, thiserror::Error)]
pub(crate) enum TemplateError {
    #[error("`{0}` is not a conversion\nhelp: write `* NUMBER`, `/ NUMBER`, `| ceil` or `| base64`, with the spaces")]
    Conversion(String),
    #[error("a placeholder has no closing `}}`")]
    Unclosed,
    #[error("`url` is not a URL: {0}")]
    NotAUrl(String),
    #[error("`url` must begin with http:// or https://")]
    Scheme,
    #[error("a placeholder may stand only in the path or the query of `url`")]
    InOrigin,
}

/// A placeholder that must be filled has no value that it can use.
#[derive(Debug, thiserror::Error)]
#[error("there is no usable value at `{0}`")]
pub(super) struct Unfilled(String);

#[derive(Clone, Copy, Debug)]
enum Conversion {
    Multiply(f64),
    Divide(f64),
    Ceil,
    Base64,
}

impl Conversion {
    fn parse(words: &[&str]) -> Option<Self> {
        let factor = |text: &str| text.parse().ok().filter(|factor: &f64| factor.is_normal() && *factor > 0.0);
        match words {
            ["*", number] => factor(number).map(Self::Multiply),
            ["/", number] => factor(number).map(Self::Divide),
            ["|", "ceil"] => Some(Self::Ceil),
            ["|", "base64"] => Some(Self::Base64),
            _ => None,
        }
    }

    fn apply(self, value: Value) -> Option<Value> {
        let number = match self {
            Self::Multiply(factor) => value.as_f64()? * factor,
            Self::Divide(factor) => value.as_f64()? / factor,
            Self::Ceil => value.as_f64()?.ceil(),
            Self::Base64 => return Some(BASE64_STANDARD.encode(value.as_str()?).into()),
        };
        // An API that wants an integer may refuse `20.0`.
        Some(if number.fract() == 0.0 { (number as i64).into() } else { number.into() })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Placeholder {
    pub(super) pointer: String,
    conversions: Vec<Conversion>,
}

impl Placeholder {
    /// `text` is what stands between the braces.
    fn parse(text: &str) -> Result<Self, TemplateError> {
        let (pointer, rest) = text.split_once(' ').unwrap_or((text, ""));
        let words: Vec<_> = rest.split_whitespace().collect();
        let parse = |words| Conversion::parse(words).ok_or_else(|| TemplateError::Conversion(words.join(" ")));
        Ok(Self { pointer: pointer.into(), conversions: words.chunks(2).map(parse).collect::<Result<_, _>>()? })
    }

    /// [`CREATED`] or [`RAN`], if this points into that reply.
    pub(super) fn reply(&self) -> Option<&str> {
        self.pointer.split('/').nth(1).filter(|key| [CREATED, RAN].contains(key))
    }

    pub(super) fn value(&self, values: &Value) -> Result<Value, Unfilled> {
        let found =
            values.pointer(&self.pointer).filter(|value| !value.is_null() && *value != "" || self.reply().is_none());
        let converted = found.and_then(|found| self.conversions.iter().try_fold(found.clone(), |it, by| by.apply(it)));
        converted.ok_or_else(|| Unfilled(self.pointer.clone()))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum BodyTemplate {
    Literal(Value),
    Placeholder(Placeholder),
    Array(Vec<Self>),
    Object(Vec<(String, Self)>),
}

impl BodyTemplate {
    pub fn parse(written: &Value) -> Result<Self, TemplateError> {
        let inside = written.as_str().and_then(|text| text.strip_prefix('{')?.strip_suffix('}'));
        Ok(match (written, inside) {
            (_, Some(text)) if text.starts_with('/') => Self::Placeholder(Placeholder::parse(text)?),
            (Value::Array(items), _) => Self::Array(items.iter().map(Self::parse).collect::<Result<_, _>>()?),
            (Value::Object(fields), _) => Self::Object(
                fields.iter().map(|(key, item)| Ok((key.clone(), Self::parse(item)?))).collect::<Result<_, _>>()?,
            ),
            _ => Self::Literal(written.clone()),
        })
    }

    pub(super) fn placeholders(&self) -> Vec<&Placeholder> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Placeholder(placeholder) => vec![placeholder],
            Self::Array(items) => items.iter().flat_map(Self::placeholders).collect(),
            Self::Object(fields) => fields.iter().flat_map(|(_, item)| item.placeholders()).collect(),
        }
    }

    /// What the execute message leaves out is left out too. What a reply leaves out is an error, since a call without
    /// it might act on another sandbox.
    pub(super) fn fill(&self, values: &Value) -> Result<Value, Unfilled> {
        let is_sent = |item: &Self| match item {
            Self::Placeholder(it) => it.reply().is_some() || values.pointer(&it.pointer).is_some(),
            _ => true,
        };
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Placeholder(placeholder) => placeholder.value(values),
            Self::Array(items) => items.iter().filter(|item| is_sent(item)).map(|item| item.fill(values)).collect(),
            Self::Object(fields) => {
                let sent = fields.iter().filter(|(_, item)| is_sent(item));
                sent.map(|(key, item)| Ok((key.clone(), item.fill(values)?))).collect()
            }
        }
    }
}

/// A URL whose origin is fixed, so that no reply can send a call, with its headers, anywhere else.
#[derive(Clone, Debug)]
pub(crate) struct UrlTemplate {
    /// The text before the first placeholder.
    start: String,
    /// Each placeholder, with the text after it.
    rest: Vec<(Placeholder, String)>,
    pub(super) origin: String,
}

impl UrlTemplate {
    pub fn parse(written: &str) -> Result<Self, TemplateError> {
        let mut pieces = written.split("{/");
        let start = pieces.next().unwrap_or_default().to_owned();
        let rest = pieces.map(|piece| {
            let (inside, after) = piece.split_once('}').ok_or(TemplateError::Unclosed)?;
            Ok((Placeholder::parse(&format!("/{inside}"))?, after.to_owned()))
        });
        let rest: Vec<_> = rest.collect::<Result<_, _>>()?;
        let origin_ends = start.split_once("://").is_some_and(|(_, after)| after.contains(['/', '?']));
        if !rest.is_empty() && !origin_ends {
            return Err(TemplateError::InOrigin);
        }
        let url = Url::parse(&start).map_err(|error| TemplateError::NotAUrl(error.to_string()))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(TemplateError::Scheme);
        }
        Ok(Self { start, rest, origin: url.origin().ascii_serialization() })
    }

    pub(super) fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.rest.iter().map(|(placeholder, _)| placeholder)
    }

    pub(super) fn fill(&self, values: &Value) -> Result<String, Unfilled> {
        let mut url = self.start.clone();
        for (placeholder, after) in &self.rest {
            let text = match placeholder.value(values)? {
                // With one of these, the URL of one sandbox would become that of them all.
                Value::String(text) if !text.split('/').any(|part| matches!(part, "" | "." | "..")) => text,
                Value::Number(number) => number.to_string(),
                _ => return Err(Unfilled(placeholder.pointer.clone())),
            };
            url.extend(utf8_percent_encode(&text, RESERVED).chain([after.as_str()]));
        }
        Ok(url)
    }
}
