//! Checks the keys `site` and `sink`.

use model::{terms::Kind, toml_file::FileError};

use super::{
    shape::{SiteHelper, SiteKey, TargetFile},
    source::Source,
};
use crate::{
    Host,
    site::{SinkSpec, SiteSpec},
};

pub(super) fn site(file: &TargetFile, source: &Source) -> Result<Option<SiteSpec>, FileError> {
    let Some(site) = &file.site else { return Ok(None) };
    let refuse = |why: &str| Err(source.error(&["site"], why));
    match (site, file.kind) {
        _ if file.host == Some(Host::Remote) => {
            refuse("`host = \"remote\"` says that the guests' host cannot be reached\nhelp: remove it, or `site`")
        }
        (SiteKey::Command(words), _) => Ok(Some(SiteSpec::Command(source.command("site", words)?))),
        (SiteKey::Helper(SiteHelper::Engine), Kind::Container | Kind::Kestrel) => Ok(Some(SiteSpec::Engine)),
        (SiteKey::Helper(SiteHelper::Node), Kind::Kubernetes) => Ok(Some(SiteSpec::Node)),
        (SiteKey::Helper(SiteHelper::Node), _) => refuse(
            "`site = \"node\"` is for the kind `kubernetes`\n\
             help: give a command, such as [\"ssh\", \"runner\", \"{shell}\"]",
        ),
        (SiteKey::Helper(SiteHelper::Engine), _) => refuse(
            "`site = \"engine\"` is for the kinds `container` and `kestrel`\n\
             help: give a command, such as [\"ssh\", \"runner\", \"{shell}\"]",
        ),
    }
}

pub(super) fn sink(file: &TargetFile, source: &Source) -> Result<Option<SinkSpec>, FileError> {
    let Some(sink) = &file.sink else { return Ok(None) };
    let address = sink.address.to_canonical();
    if address.is_loopback() || address.is_unspecified() || address.is_multicast() {
        return Err(
            source.error(&["sink", "address"], "this must be the address by which other machines reach the sink")
        );
    }
    Ok(Some(SinkSpec { command: source.command("sink", &sink.command)?, address }))
}
