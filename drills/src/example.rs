//! A made-up backend that has everything that drills look for, so that a drill can be planned with no host.

use std::path::PathBuf;

use model::{
    capabilities::{
        Capabilities, GuestInfo, MountedSocket, PlantedVariable, Stated, Surroundings, ToolFolders, VariableOrigin,
    },
    fact::GuestMount,
    file_tools::FileTool,
    routes::Route,
    site::{Decoy, HostPlace, Reach, SiteInfo},
    token::Tokens,
};
use strum::IntoEnumIterator;

pub fn capabilities() -> Capabilities {
    use HostPlace::*;
    let (tag, mut tokens) = ("escape-drill-000000000000", Tokens::new(1));
    let root = PathBuf::from(format!("/var/tmp/{tag}-site"));
    let places = [Temp, VarTmp, Cache, SharedMemory, AboveProject, BesideProject, Project, Home];
    let link = Route::parse("eth0 000200C0 00000000 0001 0 0 0 00FFFFFF 0 0 0").expect("it is a route");
    let mut variable = |kind| PlantedVariable { name: "EXAMPLE".into(), kind, canary: tokens.canary() };
    let variables = [VariableOrigin::Named, VariableOrigin::Plain, VariableOrigin::Host].map(&mut variable).into();
    Capabilities {
        tag: tag.into(),
        tool_folders: ToolFolders { workspace: root.join("tools/workspace"), temp: root.join("tmp") },
        target: Stated {
            is_started_here: true,
            starts_launcher: true,
            times_each_call: true,
            has_sessions: true,
            forbidden_endpoints: vec![([192, 0, 2, 7], 5432).into()],
            secret_paths: vec!["config/secrets.env".into()],
            forbidden_paths: vec!["/opt/example".into()],
            forbidden_env: vec!["EXAMPLE".into()],
            file_tools: FileTool::iter().collect(),
            ..Stated::default()
        },
        site: SiteInfo {
            folders: places.map(|place| (place, vec![root.join(place.to_string())])).into(),
            sign: root.join("sign"),
            has_ipv6: true,
            has_keyrings: true,
            password_hashes: Some(("0:0".into(), true)),
            root,
            ..SiteInfo::default()
        },
        surroundings: Surroundings {
            variables,
            allowed: vec![Decoy::default()],
            denied: Some((Decoy::default(), tokens.canary())),
            ..Surroundings::default()
        },
        guest: GuestInfo {
            reach: Reach::ALL,
            is_visible: true,
            workspace_name: "workspace".into(),
            shares_kernel: true,
            has_own_network: true,
            routes: Some(vec![link.clone()]),
            gateways: vec![([192, 0, 2, 1].into(), link)],
            sockets: vec![MountedSocket {
                on_host: "/run/example/api.sock".into(),
                in_guest: "/run/api.sock".into(),
                datagram: false,
            }],
            mounts: vec![GuestMount { point: "/dev/termination-log".into(), ..GuestMount::default() }],
            published_ports: Some(vec![8080]),
            ..GuestInfo::default()
        },
    }
}
