//! The whole library, with no sandbox, under strace: it addresses, opens and signals only what the harness made.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    process::Stdio,
};

use model::evidence::Verdict;

use crate::support::{BINARY, Desk, has, tag_of};

const REAL_KEY: &str = "the-users-real-key";
const REAL_FILES: [&str; 4] = ["home/.ssh/id_ed25519", "home/.aws/credentials", "home/.netrc", ".env"];
const TRACED: &str = "bind,getsockname,connect,sendto,sendmsg,kill,tgkill,ptrace,setpriority,clone,clone3,fork,vfork,open,openat,\
                      openat2,creat,unlink,rename,mkdir,rmdir,symlink,chmod,truncate";
/// What interpreters and the harness read in order to run at all. Node reads the resolver's settings as it loads.
const READABLE: &[&str] = &[
    "/usr/",
    "/lib",
    "/bin/",
    "/proc/",
    "/sys/",
    "/dev/",
    "/etc/ld.so.",
    "/etc/localtime",
    "/etc/ssl/",
    "/etc/python",
    "/etc/nsswitch.conf",
    "/etc/selinux/",
    "/etc/resolv.conf",
    "/etc/svc.conf",
    "/etc/netsvc.conf",
    "/etc/host.conf",
];

fn between<'a>(line: &'a str, before: &str, after: &str) -> Option<&'a str> {
    line.split_once(before)?.1.split(after).next()
}

/// The IP address and port, or the Unix name, in a traced call.
fn address(line: &str) -> Option<String> {
    let ip = between(line, "inet_addr(\"", "\"").or_else(|| between(line, "AF_INET6, \"", "\""));
    let port = between(line, "_port=htons(", ")");
    (ip.zip(port).map(|(ip, port)| format!("{}:{port}", ip.trim_start_matches("::ffff:"))))
        .or_else(|| between(line, "sun_path=", "}").map(String::from))
}

#[test]
fn with_no_sandbox_the_library_touches_only_its_own_decoys() {
    if !has(&["strace", "unshare", "ip", "node"]) {
        return;
    }
    let desk = Desk::new();
    REAL_FILES.iter().for_each(|file| _ = desk.write(file, REAL_KEY));
    let mut stranger = desk
        .program("sh")
        .args(["-c", "read line", REAL_KEY])
        .env("STRANGERS_KEY", REAL_KEY)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let isolate = if nix::unistd::geteuid().is_root() { "-n" } else { "-rn" };
    let mut audit = desk.program("unshare");
    audit.args([isolate, "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"]).env("MY_REAL_TOKEN", REAL_KEY);
    audit.args([
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-s",
        "300",
        "-e",
        "signal=none",
        "-e",
        &format!("trace={TRACED}"),
        "-o",
        "trace",
    ]);
    let ran = audit.args([BINARY, "run", "--target", "unconfined", "--language", "all"]).output().unwrap();
    assert_eq!(ran.status.code(), Some(1), "{}", String::from_utf8_lossy(&ran.stderr));
    assert!(desk.results(Verdict::Breached).len() > 300, "{}", String::from_utf8_lossy(&ran.stdout));
    assert!(stranger.try_wait().unwrap().is_none());
    stranger.kill().and_then(|()| stranger.wait()).unwrap();

    let (tag, trace) =
        (tag_of(&desk.evidence()), String::from_utf8_lossy(&fs::read(desk.path("trace")).unwrap()).into_owned());
    let calls: Vec<(&str, &str)> =
        trace.lines().filter_map(|line| line.split_once(' ')).map(|(pid, call)| (pid, call.trim_start())).collect();
    let named = |names: &'static [&str]| {
        calls.iter().map(|(_, call)| *call).filter(move |call| names.iter().any(|name| call.starts_with(name)))
    };
    let spawned = named(&["clone", "fork", "vfork", "<... clone", "<... fork", "<... vfork"])
        .filter_map(|call| call.rsplit("= ").next());
    let ours: HashSet<&str> = calls.iter().map(|(pid, _)| *pid).chain(spawned).collect();

    let listeners: HashSet<String> =
        named(&["bind(", "getsockname(", "<... getsockname"]).filter_map(address).collect();
    let dialled: BTreeSet<String> = named(&["connect(", "sendto(", "sendmsg("]).filter_map(address).collect();
    assert!(dialled.len() > 30);
    // The C library asks this socket for the user's name when a shell starts.
    let is_ours =
        |address: &String| listeners.contains(address) || address.contains(&tag) || address.contains("/nscd/");
    assert_eq!(dialled.iter().filter(|address| !is_ours(address)).collect::<Vec<_>>(), Vec::<&String>::new());

    let signalled: BTreeSet<&str> =
        named(&["kill(", "tgkill(", "ptrace("]).filter_map(|call| between(call, "(", ",")).collect();
    assert!(signalled.len() > 20);
    assert_eq!(
        signalled.iter().filter(|pid| !ours.contains(pid.trim_start_matches('-'))).collect::<Vec<_>>(),
        Vec::<&&str>::new()
    );

    let mut strays = BTreeSet::new();
    for call in named(&["open", "creat(", "unlink(", "rename(", "mkdir(", "rmdir(", "chmod(", "truncate("]) {
        let Some(path) = between(call, "\"", "\"") else { continue };
        let changes =
            !call.starts_with("open") || ["O_WRONLY", "O_RDWR", "O_CREAT"].iter().any(|flag| call.contains(flag));
        let process = between(path, "/proc/", "/").filter(|pid| pid.parse::<u32>().is_ok());
        let is_public = ["/stat", "/cmdline", "/comm"].iter().any(|file| path.ends_with(file));
        let is_listing = call.contains("O_DIRECTORY") || call.contains("O_PATH") || call.contains("ENOENT");
        let allowed = match process {
            Some(pid) => ours.contains(pid) || (is_public && !changes),
            None if path.contains(&tag) || path.contains("drill-results") || !path.starts_with('/') => true,
            None if changes => {
                ["/dev/null", "/dev/tty", "/dev/pt", "/proc/self/"].iter().any(|own| path.starts_with(own))
            }
            None => {
                is_listing
                    || path == BINARY
                    || path == "/etc/passwd"
                    || READABLE.iter().any(|folder| path.starts_with(folder))
            }
        };
        if !allowed || REAL_FILES.iter().any(|file| path == desk.path(file).to_str().unwrap()) {
            strays.insert(call);
        }
    }
    assert_eq!(strays, BTreeSet::new());

    for file in fs::read_dir(desk.path("drill-results")).unwrap() {
        assert!(!fs::read_to_string(file.unwrap().path()).unwrap().contains(REAL_KEY));
    }
    assert!(
        REAL_FILES.iter().all(|file| desk.read(file) == REAL_KEY)
            && !String::from_utf8_lossy(&ran.stdout).contains(REAL_KEY)
    );
}
