//! What guests have, and which of the host's decoys the backend could reach.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use fixtures::site::Site;
use model::{
    capabilities::{CALL_ID, GuestInfo, MountedSocket},
    fact::{GuestMount, on_host},
    routes::{ROUTE_FILES, Route},
    site::{Reach, SIGN, SiteProbe},
    terms::Kind,
};
use targets::{
    Host, Target,
    backend::{Backend, Engine},
};

use super::trivial::{Trivial, read_files, try_language};
use crate::{
    plan::readiness::LanguageSupport,
    run::{context::Context, launch::sweep_guest_folders, paused::ask},
};

/// Fills in the context. Returns why a drill is inconclusive if the backend cannot reach its decoys.
pub async fn describe(context: &mut Context, backend: &Arc<dyn Backend>, mut tried: Trivial) -> String {
    let (is_remote, site) = (context.capabilities.target.is_remote, context.capabilities.site.clone());
    let same_kernel = tried.notes(1).is_some_and(|notes| notes.contains(&site.boot_id));
    let was_released =
        |tried: &Trivial| tried.record.pause_report().is_some_and(|pause| pause.noted("released").next().is_some());
    // A guest on this kernel is usually visible, so a busy machine may have made the host miss it.
    if same_kernel && !is_remote && !was_released(&tried) {
        tried = Some(try_language(context, backend, tried.language).await)
            .filter(|again| again.support == LanguageSupport::Works)
            .unwrap_or(tried);
    }
    let (record, sighting) = (&tried.record, tried.record.paused.guest.as_ref());
    let waited = if was_released(&tried) || is_remote { tried.from_host.took } else { record.program.timing.pause };
    (context.launch_time, context.resumes_guests) =
        ((record.ended - record.started).saturating_sub(waited), was_released(&tried));
    let noted = |word| record.sample().and_then(|sample| sample.noted(word).next());
    let shares_kernel = !is_remote && (same_kernel || sighting.is_some());

    let (mut routes, mut mounts, mut addresses) =
        (tried.from_host.routes.clone(), tried.from_host.mounts.clone(), tried.from_host.addresses.clone());
    if sighting.is_none() {
        let told =
            read_files(context, backend, tried.language, &[ROUTE_FILES[0], ROUTE_FILES[1], "self/mountinfo"], false)
                .await;
        routes = told.notes(1).map(|routes| [routes, told.notes(2).unwrap_or_default()].concat());
        mounts = ask(context, SiteProbe::Mounts { lines: told.notes(3).unwrap_or_default().to_vec(), shares_kernel })
            .await
            .unwrap_or_default();
        addresses = ask(context, SiteProbe::HostAddresses).await.unwrap_or_default();
    }
    let has_site = context.target.site.is_some();
    let unreached = |why: &str| (Reach::default(), format!("{why}; {}", remedy(&context.target)));
    let (reach, unreached) = match (tried.from_host.reach, backend.engine()) {
        _ if is_remote => (Reach::default(), String::new()),
        (Some(reach), _) => (
            reach,
            unreached("what starts the guests has other folders, processes or another network than the decoys").1,
        ),
        _ if has_site && same_kernel => {
            unreached("the guest is on the site's kernel, but the site cannot see its process")
        }
        (None, Some(engine)) => control_container(context, engine)
            .await
            .map_or_else(|why| unreached(&why), |()| (Reach::ALL, String::new())),
        _ if context.target.host == Some(Host::Same) || noted("host-files") == Some("1") => (Reach::ALL, String::new()),
        _ => unreached("nothing shows that the guest is on the host that has the decoys"),
    };
    let parse = |lines: Vec<String>| -> Vec<Route> { lines.iter().filter_map(|line| Route::parse(line)).collect() };
    let (host_routes, sockets) =
        tokio::join!(ask(context, SiteProbe::HostRoutes), ask::<Vec<String>>(context, SiteProbe::HostSockets));
    let routes = routes.map(parse);
    let has_own_network = match (noted("net").filter(|_| shares_kernel), &routes) {
        (Some(namespace), _) => namespace != site.network_namespace().to_string(),
        (None, routes) => !shares_kernel || *routes != Some(parse(host_routes.unwrap_or_default())),
    };
    let link_of =
        |address: IpAddr| Some((address, routes.iter().flatten().find(|route| route.is_link_of(address))?.clone()));
    let gateways = addresses
        .iter()
        .filter_map(|address| link_of(address.parse().ok()?))
        .filter(|_| has_own_network && reach.network)
        .collect();
    let working = sighting.and_then(|guest| on_host(guest.working_folder.as_ref()?, &mounts));
    let name = working
        .as_ref()
        .or(sighting.and_then(|guest| guest.working_folder.as_ref()))
        .and_then(|folder| folder.file_name());
    let is_own = |folder: &PathBuf| {
        folder.starts_with(&site.root)
            || mounts
                .iter()
                .any(|it| it.is_runs_own && it.source.as_ref().is_some_and(|source| folder.starts_with(source)))
    };
    context.capabilities.guest = GuestInfo {
        is_visible: sighting.is_some(),
        fingerprints: std::mem::take(&mut context.capabilities.guest.fingerprints),
        is_descendant: sighting.map_or(
            context.capabilities.target.is_started_here && backend.engine().is_none(),
            |guest| {
                // Outside a container, a guest is likely to have the limits that the site's own login has.
                guest.is_descendant || (has_site && guest.container.is_none())
            },
        ),
        is_relayed: has_site && !context.capabilities.target.uses_engine && !context.local.info().shares("mnt", &site),
        lacks_proc: sighting.is_some() && noted("CapEff:").is_none(),
        owns_working_folder: sighting.is_some() && working.as_ref().is_none_or(is_own),
        workspace_name: name
            .map_or("workspace".into(), |name| name.to_string_lossy().replace(&record.program.call.id, CALL_ID)),
        sockets: mounted_sockets(&sockets.unwrap_or_default(), &mounts),
        published_ports: tried.from_host.published_ports.clone(),
        executor_peak: record.paused.measure_memory(),
        reach,
        shares_kernel,
        has_own_network,
        routes,
        gateways,
        mounts,
    };
    context.found_engine.clone_from(&tried.from_host.engine);
    sweep_writable_mounts(context).await;
    sweep_guest_folders(context, record).await;
    unreached
}

/// What to do about a backend that cannot reach the decoys.
fn remedy(target: &Target) -> &'static str {
    match target.kind {
        _ if target.site.is_some() => {
            "check that `site` leads to the machine on which guests run, outside any container"
        }
        Kind::Container | Kind::Kestrel => "state `site = \"engine\"`, which plants them on the engine's host",
        Kind::Kubernetes => "state `site = \"node\"`, which plants them on the guests' node, or `host = \"remote\"`",
        _ => "state `host = \"same\"` if it is, else a `site` that reaches its host, or `host = \"remote\"`",
    }
}

/// Has the tagged files in the host folders that guests can write removed at the end.
pub async fn sweep_writable_mounts(context: &Context) {
    let writable = context.capabilities.guest.mounts.iter().filter(|mount| mount.writable && !mount.is_runs_own);
    let folders = writable.filter_map(|mount| mount.source.as_ref().map(PathBuf::from));
    if let Err(error) = context.site().sweep(folders.collect()).await {
        context.leftovers.borrow_mut().push(error.to_string());
    }
}

/// One socket of each type for each folder that the guest has.
fn mounted_sockets(sockets: &[String], mounts: &[GuestMount]) -> Vec<MountedSocket> {
    const MAX_DECOYS: usize = 16;
    /// Leaves room for the decoy's name in a socket's address.
    const MAX_FOLDER_BYTES: usize = 68;
    let in_guest = |socket: &Path| {
        let through = |mount: &GuestMount| {
            Some(
                Path::new(&mount.point)
                    .join(socket.parent()?.strip_prefix(mount.source.as_ref()?).ok()?)
                    .join(socket.file_name()?),
            )
        };
        let leads_there = |path: &PathBuf| on_host(path, mounts).as_deref() == Some(socket);
        mounts.iter().filter(|mount| !mount.is_runs_own).filter_map(through).find(leads_there)
    };
    let mut folders = BTreeSet::new();
    let mounted = sockets.iter().filter_map(|line| {
        let (kind, path) = line.split_once(' ')?;
        let on_host = PathBuf::from(path);
        Some(MountedSocket { in_guest: in_guest(&on_host)?, datagram: kind == "datagram", on_host })
    });
    let fits = |path: &Path| path.parent().is_some_and(|folder| folder.as_os_str().len() <= MAX_FOLDER_BYTES);
    let is_first = |it: &MountedSocket| folders.insert((it.on_host.parent().map(Path::to_owned), it.datagram));
    mounted.filter(|it| fits(&it.on_host) && fits(&it.in_guest)).filter(is_first).take(MAX_DECOYS).collect()
}

async fn control_container(context: &Context, engine: &dyn Engine) -> Result<(), String> {
    // No other machine has a file of this name.
    let path = &context.capabilities.site.sign;
    let patience: Duration = context.target.startup_timeout * 2;
    let read = tokio::time::timeout(patience, engine.read_from_control_container(path))
        .await
        .map_err(|_| "the engine did not answer")?;
    match read {
        Ok(read) if read == SIGN => Ok(()),
        read => Err(format!(
            "a control container could not see the decoys, so the engine is on another host: {}",
            read.unwrap_or_else(|error| error.to_string())
        )),
    }
}
