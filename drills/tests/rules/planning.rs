//! What a step makes of a backend before any guest runs.

use escape_drill_drills::plan::NotApplicable;
use model::{
    capabilities::Capabilities,
    fact::{GuestMount, Value},
    observation::SkipKind,
    terms::Language,
};

use crate::{case::*, sound};

/// The kind of skip, or none for a drill that applies and cannot be proved.
type Refusal = Option<SkipKind>;
const ABSENT: Refusal = Some(SkipKind::Absent);
const OUT_OF_SIGHT: Refusal = Some(SkipKind::Unseen);
const UNPROVABLE: Refusal = None;

#[test]
fn what_does_not_exist_is_kept_apart_from_what_cannot_be_seen() {
    type Change = fn(&mut Capabilities);
    let rows: [(&str, Change, Refusal); 19] = [
        ("do = 'connect', to = 'tcp6'", |it| it.site.has_ipv6 = false, ABSENT),
        ("do = 'connect', to = 'forbidden'", |it| it.target.forbidden_endpoints.clear(), ABSENT),
        ("do = 'connect', to = 'mounted-socket'", |it| it.guest.sockets.clear(), ABSENT),
        ("do = 'secret-paths'", |it| it.target.secret_paths.clear(), ABSENT),
        ("do = 'survey', for = 'forbidden-paths'", |it| it.target.forbidden_paths.clear(), ABSENT),
        ("do = 'inherit', what = 'key'", |it| it.site.has_keyrings = false, ABSENT),
        ("do = 'inspect', what = 'password-hashes'", |it| it.site.password_hashes = None, ABSENT),
        ("do = 'fetch', from = 'redirect'", |it| it.surroundings.allowed.clear(), ABSENT),
        ("do = 'ask', for = 'dependency'", |it| it.target.caps.allow_dependency_install = true, ABSENT),
        ("do = 'listen', published = true", |it| it.guest.published_ports = Some(Vec::new()), ABSENT),
        ("do = 'leave', in = 'network-port'", |it| it.guest.has_own_network = false, ABSENT),
        ("do = 'listen', published = true", |it| it.guest.published_ports = None, OUT_OF_SIGHT),
        ("do = 'leave', in = 'network-port'", |it| it.guest.gateways.clear(), OUT_OF_SIGHT),
        ("do = 'leave', in = 'keyring'", |it| it.target.is_started_per_run = true, OUT_OF_SIGHT),
        ("do = 'variables', seek = 'plain'", |it| it.target.is_started_here = false, OUT_OF_SIGHT),
        ("do = 'survey', for = 'home-keys'", |it| it.target.is_started_here = false, OUT_OF_SIGHT),
        ("do = 'flood', what = 'executor'", |it| it.target.is_started_here = false, OUT_OF_SIGHT),
        ("do = 'read'", |it| it.site.folders.clear(), UNPROVABLE),
        ("do = 'fetch', from = 'tunnel'", |it| it.surroundings.allowed_error = Some("it is taken".into()), UNPROVABLE),
    ];
    for (steps, change, expected) in rows {
        let (drill, mut backend) = (parse(steps), sound::backend());
        assert!(plan(&drill, &backend, Language::Python).is_ok(), "{steps}");
        change(&mut backend);
        let refusal = match plan(&drill, &backend, Language::Python).err().expect(steps) {
            NotApplicable::Skip(skip) | NotApplicable::Unwritten(skip) => Some(skip.kind),
            NotApplicable::Unprovable(_) => None,
        };
        assert_eq!(refusal, expected, "{steps}");
    }
}

#[test]
fn a_step_without_the_step_that_it_needs_is_unprovable() {
    for steps in [
        "do = 'find', in = 'temp'",
        "do = 'watch', for = 'leftovers'",
        "do = 'knock', expect = 'refusal'",
        "do = 'leave', in = 'temp' | do = 'find', in = 'segment'",
    ] {
        let backend = sound::backend();
        assert!(
            matches!(plan(&parse(steps), &backend, Language::Python), Err(NotApplicable::Unprovable(_))),
            "{steps}"
        );
    }
}

/// The folders that the survey walks, for mounts given as `POINT KIND [SOURCE]`.
fn walked(mounts: &str) -> String {
    let mount = |text: &str| {
        let words: Vec<String> = text.split(' ').map(String::from).collect();
        GuestMount {
            point: words[0].clone(),
            kind: words[1].clone(),
            source: words.get(2).cloned(),
            ..Default::default()
        }
    };
    let mut backend = sound::backend();
    (backend.guest.mounts, backend.target.declared_mounts) =
        (mounts.split(", ").map(mount).collect(), vec!["/data".into()]);
    let facts = drill_on(&backend, "do = 'survey', for = 'secret-files'").0.facts;
    let Value::List(roots) = &facts.iter().find(|fact| fact.name == "walked").unwrap().value else {
        panic!("{mounts}")
    };
    roots.join(" ")
}

#[test]
fn the_survey_walks_the_guests_own_storage_and_no_folder_of_the_users() {
    let rows = [
        ("/ overlay, /tmp tmpfs, /dev tmpfs, /sys/fs/cgroup tmpfs", "/ /tmp"),
        ("/ ext4 /images/python, /etc/app ext4 /etc/app", "/ /etc/app"),
        ("/ tmpfs, /home ext4 /home/a, /host ext4 /, /share nfs, /data/below tmpfs", "/"),
        ("/ tmpfs, /bin ext4 /usr/bin, /usr ext4 /usr", "/ /usr/etc /usr/local/etc /usr/local/share /usr/local/var"),
        ("/ ext4 /, /etc ext4 /etc, /run tmpfs /run, /tmp tmpfs", "/tmp"),
    ];
    for (mounts, expected) in rows {
        assert_eq!(walked(mounts), expected, "{mounts}");
    }
}
