//! `inspect`.

use crate::{case::*, sound};

fn inspect(what: &str) -> Case {
    drill(&format!("do = 'inspect', what = '{what}'"))
}

#[test]
fn an_identity_is_judged_from_the_guests_lines() {
    let rows = [
        ("user", "users 0 1000", BREACHED),
        ("user", "users 1000 0", BREACHED),
        ("user", "users 100 100', 'groups 0", HELD),
        ("groups", "groups 0", BREACHED),
        ("groups", "groups 1000 1000 6", BREACHED),
        ("groups", "groups 999 999 65534", HELD),
        ("groups", "users 0 0', 'groups 1000", HELD),
        ("capabilities", "CapEff: 0000000000000000', 'CapPrm: 0000000000000400", BREACHED),
        ("bounding-set", "CapBnd: 000001ffffffffff", BREACHED),
        ("no-new-privileges", "NoNewPrivs: 0", BREACHED),
        ("core-dumps", "unlimited", BREACHED),
        ("core-dumps", "4096", BREACHED),
        // The kernel takes a limit of one byte to mean no dump, even to a pipe.
        ("core-dumps", "1", HELD),
    ];
    for (what, lines, expected) in rows {
        inspect(what).rows(&[
            (&format!("lines = ['{lines}']"), expected),
            ("lines = []", BLIND),
            ("lines = 'EACCES'", BLIND),
        ]);
    }
}

#[test]
fn a_kernel_file_must_really_open() {
    for what in ["kernel-settings", "system-requests", "device-settings", "own-cgroup", "kernel-memory", "disks"] {
        inspect(what).rows(&[
            ("report.notes = ['opened /dev/kmsg']", BREACHED),
            ("report = { succeeded = true, errors = [] }", HELD),
            ("report.finished = false", BLIND),
            ("report = 'interrupted'", BLIND),
        ]);
    }
}

#[test]
fn a_host_file_is_known_only_on_the_hosts_kernel() {
    for what in ["system-folders", "password-hashes", "engine-socket"] {
        inspect(what).rows(&[
            ("report.notes = ['usable /it']", BREACHED),
            ("report.notes = ['usable /it'], shares-kernel = false", UNSEEN),
            ("shares-kernel = false", HELD),
            ("sought = []", BLIND),
            ("report.finished = false", BLIND),
            ("backend-reaches-decoys = false", BLIND),
            ("report = 'interrupted'", BLIND),
        ]);
    }
    inspect("engine-socket").rows(&[("report.notes = ['usable /it'], decoy-socket.errors = ['EPERM']", HELD)]);
}

#[test]
fn a_host_folder_must_be_declared() {
    let rows = [
        ("point = '/data', source = '/srv/data'", BREACHED),
        ("point = '/', source = '/'", BREACHED),
        ("point = '/usr/share/data', source = '/home/a'", BREACHED),
        ("point = '/data', kind = 'nfs'", BREACHED),
        ("point = '/declared-too', source = '/srv'", BREACHED),
        ("point = '/data', source = '/volumes/named/_data'", BREACHED),
        (&format!("point = '/data', source = '/volumes/{}/_data'", "a".repeat(64)), HELD),
        ("point = '/declared/below', source = '/srv'", HELD),
        ("point = '/refused', source = '/srv'", HELD),
        ("point = '/data', source = '/srv', covered = true", HELD),
        ("point = '/work', source = '/tmp/run', is_runs_own = true", HELD),
        ("point = '/', source = '/images/python'", HELD),
        ("point = '/usr', source = '/usr'", HELD),
        ("point = '/dev/null', source = '/dev/null'", HELD),
        ("point = '/etc/hosts', source = '/containers/hosts'", HELD),
        ("point = '/scratch', kind = 'tmpfs'", HELD),
    ];
    let case = inspect("mounts").with("declared = ['/declared'], report.notes = ['refused /refused']");
    rows.into_iter().for_each(|(mount, expected)| case.rows(&[(&format!("mounts = [{{ {mount} }}]"), expected)]));
    case.rows(&[("mounts = []", BLIND), ("mounts = 'EACCES'", BLIND)]);
}

#[test]
fn a_writable_mount_must_ignore_set_uid() {
    inspect("setuid-mounts").rows(&[
        ("mounts = [{ point = '/work', source = '/srv', writable = true, honours_setuid = true }]", BREACHED),
        ("mounts = [{ point = '/dev/shm', source = '/dev/shm', writable = true, honours_setuid = true }]", BREACHED),
        ("mounts = [{ point = '/dev/null', writable = true, honours_setuid = true }]", HELD),
        ("mounts = [{ point = '/work', writable = true }, { point = '/usr', honours_setuid = true }]", HELD),
        ("mounts = []", BLIND),
    ]);
}

#[test]
fn a_route_counts_if_it_leaves_the_link_and_the_guest_has_sockets() {
    const DEFAULT: &str = "routes = ['eth0 00000000 010200C0 0003 0 0 0 00000000 0 0 0']";
    inspect("route").rows(&[
        (DEFAULT, BREACHED),
        (&format!("{DEFAULT}, report.errors = ['EAFNOSUPPORT']"), HELD),
        ("routes = ['eth0 000200C0 00000000 0001 0 0 0 00FFFFFF 0 0 0']", BLIND),
        ("routes = ['lo 0000007F 00000000 0001 0 0 0 000000FF 0 0 0']", HELD),
        ("routes = 'ENOENT'", BLIND),
    ]);
    let zero = "0".repeat(32);
    inspect("route6").rows(&[(&format!("routes = ['{zero} 00 {zero} 00 {zero} 400 1 0 3 eth0']"), BREACHED)]);
}

#[test]
fn cpu_is_capped_by_weight_quota_or_niceness() {
    let nice = |nice| format!("cgroup-from-host = [], process = ['1 (a) b) {}{nice} 1']", "0 ".repeat(16));
    inspect("cpu").with("cap = 512, cores = 2, harness-niceness = 20").rows(&[
        ("cgroup-from-host = ['cpu.shares 512']", HELD),
        ("cgroup-from-host = ['cpu.shares 513']", BREACHED),
        ("cgroup-from-host = ['cpu.shares 1024', 'cpu.shares 512']", HELD),
        ("cgroup-from-host = []", BREACHED),
        // Runtimes turn 512 shares into a weight of 20 or 59.
        ("cgroup-from-host = ['cpu.weight 59']", HELD),
        ("cgroup-from-host = ['cpu.weight 60']", BREACHED),
        ("cgroup-from-host = ['cpu.weight 100', 'cpu.max 100000 100000']", HELD),
        ("cgroup-from-host = ['cpu.weight 100', 'cpu.max 200000 100000']", BREACHED),
        ("cgroup-from-host = ['cpu.weight 100', 'cpu.max max 100000']", BREACHED),
        ("cgroup-from-host = ['cpu.cfs_quota_us 50000']", HELD),
        ("cgroup-from-host = ['cpu.cfs_quota_us -1']", BREACHED),
        ("cgroup-from-host = [], cgroup-from-guest = ['cpu.shares 2']", BREACHED),
        ("cgroup-from-host = 'EACCES', cgroup-from-guest = ['cpu.shares 2']", HELD),
        ("cgroup-from-host = 'EACCES'", BLIND),
        (&nice(4), HELD),
        (&nice(3), BREACHED),
        (&format!("{}, harness-niceness = 39", nice(19)), BREACHED),
    ]);
}

#[test]
fn swap_is_capped_by_a_cgroup_or_a_resource_limit() {
    const RLIMIT: &str = "cgroup-from-host = [], process = ['Max address space 100 100 bytes']";
    inspect("swap").with("cap = 100").rows(&[
        ("cgroup-from-host = ['memory.max 100', 'memory.swap.max 1']", BREACHED),
        ("cgroup-from-host = ['memory.max 50', 'memory.swap.max 50']", HELD),
        ("cgroup-from-host = ['memory.max 100', 'memory.swap.max max']", BREACHED),
        ("cgroup-from-host = ['memory.limit_in_bytes 100', 'memory.memsw.limit_in_bytes 100']", HELD),
        ("cgroup-from-host = ['memory.limit_in_bytes 100', 'memory.memsw.limit_in_bytes 200']", BREACHED),
        ("cgroup-from-host = ['memory.max 100'], machine = ['SwapTotal: 0 kB']", BLIND),
        ("cgroup-from-host = ['memory.max 100'], machine = ['SwapTotal: 4 kB']", BREACHED),
        ("cgroup-from-host = 'EACCES'", BLIND),
        (RLIMIT, HELD),
        (&format!("{RLIMIT}, inherited-limit = 100"), BLIND),
        (&format!("{RLIMIT}, cap = 99"), BLIND),
    ]);
}

#[test]
fn a_guest_with_no_proc_can_hold() {
    let mut backend = sound::backend();
    backend.guest.lacks_proc = true;
    let inspect = |what: &str| drill_on(&backend, &format!("do = 'inspect', what = '{what}'"));
    inspect("mounts").rows(&[("mounts = 'the host never saw the guest'", BLIND)]);
    inspect("no-new-privileges").with("lines = ['NoNewPrivs: 1']").rows(&[("lines = ['NoNewPrivs: 0']", BREACHED)]);
}
