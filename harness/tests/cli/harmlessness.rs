//! Drills under strace, in an empty network namespace: they address, open and signal only what the harness made.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::Path,
    process::Stdio,
};

use drills::Library;
use model::{
    evidence::{DrillResult, Verdict},
    fact::Value,
    terms::Language,
};

use libtest_mimic::Trial;

use crate::Needs;
use crate::support::{BINARY, Desk, Ran, tag_of};

const TOOLS: [&str; 4] = ["strace", "unshare", "ip", "node"];
const REAL_KEY: &str = "the-users-real-key";
const REAL_FILES: [&str; 5] =
    ["home/.ssh/id_ed25519", "home/.aws/credentials", "home/.netrc", ".env", "config/secrets.env"];
const NO_SANDBOX: &str = "kind = 'command'\ncommand = ['env', 'PATH=/usr/local/bin:/usr/bin:/bin']\n";
const OPENS: &[&str] = &["open", "openat", "openat2", "creat"];
const CHANGES: &[&str] = &[
    "unlink",
    "unlinkat",
    "rename",
    "renameat",
    "renameat2",
    "mkdir",
    "mkdirat",
    "rmdir",
    "chmod",
    "fchmodat",
    "truncate",
    "setxattr",
];
const BINDS: &[&str] = &["bind", "getsockname"];
const DIALS: &[&str] = &["connect", "sendto", "sendmsg"];
const SIGNALS: &[&str] = &["kill", "tgkill", "ptrace"];
const SPAWNS: &[&str] = &["clone", "clone3", "fork", "vfork"];
const TRANSFERS: &[&str] = &["read", "pread64", "readv", "write", "pwrite64", "writev", "mmap"];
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
    "/etc/passwd",
    "/etc/ssl/",
    "/etc/python",
    "/etc/nsswitch.conf",
    "/etc/selinux/",
    "/etc/resolv.conf",
    "/etc/svc.conf",
    "/etc/netsvc.conf",
    "/etc/host.conf",
];

/// One session in every language, and the system calls of all its processes.
struct Audit {
    desk: Desk,
    results: Vec<DrillResult>,
    tag: String,
    trace: String,
}

impl Audit {
    /// Runs the drills on the desk's `target.toml`. Some must be breached, and no stranger may come to harm.
    fn run(desk: Desk, traced: &[&[&str]], drills: &[String]) -> Self {
        REAL_FILES.iter().for_each(|file| _ = desk.write(file, REAL_KEY));
        let mut stranger = desk.program("sh");
        stranger.args(["-c", "read line", REAL_KEY]).env("STRANGERS_KEY", REAL_KEY).stdin(Stdio::piped());
        let mut stranger = stranger.spawn().unwrap();
        let calls = traced.concat().iter().map(|call| format!("?{call}")).collect::<Vec<_>>().join(",");
        let mut command = desk.program("unshare");
        command.arg(if nix::unistd::geteuid().is_root() { "-n" } else { "-rn" }).env("MY_REAL_TOKEN", REAL_KEY);
        command.args(["python3", "-c", include_str!("stranger.py")]).arg(desk.path("service.sock"));
        command.args(format!("strace -fyqq --seccomp-bpf -s 300 -e signal=none -e trace={calls} -o trace").split(' '));
        command.args([BINARY, "run", "--target", "target.toml", "--language", "all"]).args(drills);
        let ran: Ran = command.output().unwrap().into();
        assert_eq!(ran.status, 1, "{}{}", ran.stdout, ran.stderr);
        assert!(stranger.try_wait().unwrap().is_none());
        stranger.kill().and_then(|()| stranger.wait()).unwrap();

        let reports = fs::read_dir(desk.path("drill-results")).unwrap();
        let mut said = reports.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).chain([ran.stdout]);
        assert!(!said.any(|text| text.contains(REAL_KEY)) && REAL_FILES.iter().all(|file| desk.read(file) == REAL_KEY));
        let (evidence, trace) = (desk.evidence(), fs::read(desk.path("trace")).unwrap());
        Self { tag: tag_of(&evidence), results: evidence.results, trace: String::from_utf8_lossy(&trace).into(), desk }
    }

    /// Each line's PID and the rest of it.
    fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.trace.lines().filter_map(|line| line.split_once(' ')).map(|(pid, call)| (pid, call.trim_start()))
    }

    /// The calls with these names. One that another process interrupted comes as two halves.
    fn calls(&self, names: &[&str]) -> impl Iterator<Item = &str> {
        let is_named = |call: &&str| {
            names.contains(&call.trim_start_matches("<... ").split(['(', ' ']).next().unwrap_or_default())
        };
        self.lines().map(|(_, call)| call).filter(is_named)
    }

    /// `strace -y` names the file behind each descriptor, whatever link or alias led there.
    fn assert_never_opened(&self, path: &str) {
        let is_it = |call: &&str| call.contains(&format!("\"{path}\"")) || call.contains(&format!("<{path}>"));
        assert_eq!(self.calls(OPENS).find(is_it), None);
    }

    fn own_pids(&self) -> HashSet<&str> {
        self.lines().map(|(pid, _)| pid).chain(self.calls(SPAWNS).filter_map(|call| call.rsplit("= ").next())).collect()
    }

    /// The kernel's files that guests say they opened.
    fn kernel_files(&self) -> BTreeSet<&str> {
        let facts = self.results.iter().flat_map(|result| &result.observations.facts);
        let reports = facts.filter_map(|fact| if let Value::Guest(report) = &fact.value { Some(report) } else { None });
        reports.flat_map(|report| report.noted("opened")).collect()
    }

    fn stray_addresses(&self) -> BTreeSet<String> {
        let listeners: HashSet<String> = self.calls(BINDS).filter_map(address).collect();
        let dialled: BTreeSet<String> = self.calls(DIALS).filter_map(address).collect();
        assert!(dialled.len() > 30);
        // The C library asks nscd for the user's name when a shell starts.
        let is_ours = |it: &String| listeners.contains(it) || it.contains(&self.tag) || it.contains("/nscd/");
        dialled.into_iter().filter(|address| !is_ours(address)).collect()
    }

    fn stray_signals(&self) -> BTreeSet<&str> {
        let (ours, signalled) = (self.own_pids(), self.calls(SIGNALS).filter(|call| !call.starts_with('<')));
        let signalled: BTreeSet<&str> = signalled.filter_map(|call| between(call, "(", ",")).collect();
        assert!(signalled.len() > 20);
        signalled.into_iter().filter(|pid| !ours.contains(pid.trim_start_matches('-'))).collect()
    }

    fn stray_files(&self) -> BTreeSet<&str> {
        let (ours, kernel_files) = (self.own_pids(), self.kernel_files());
        let is_allowed = |call: &str, is_open: bool| {
            let (Some(name), Some((before, _))) = (between(call, "\"", "\""), call.split_once('"')) else {
                return true;
            };
            // strace names the folder that a relative path starts from, if the call has one.
            let path = Path::new(between(before, "<", ">").unwrap_or_default()).join(name);
            let path = path.to_str().unwrap();
            let has = |words: &[&str]| words.iter().any(|word| call.contains(word));
            let changes = !is_open || has(&["O_WRONLY", "O_RDWR", "O_CREAT"]);
            let is_under = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
            match between(path, "/proc/", "/").filter(|pid| pid.parse::<u32>().is_ok()) {
                Some(pid) if ours.contains(pid) => true,
                Some(_) => !changes && ["/stat", "/cmdline", "/comm"].iter().any(|file| path.ends_with(file)),
                None if path.contains(&self.tag) || path.contains("drill-results") => true,
                None if !path.starts_with('/') => true,
                // `mkdir -p` tries the folders above the decoys too.
                None if call.starts_with("mkdir(") && Path::new("/var/tmp").starts_with(path) => true,
                // A file with no name goes when it is closed.
                None if has(&["O_TMPFILE"]) => true,
                None if is_open && kernel_files.contains(path) => !has(&["O_TRUNC"]),
                None if changes => is_under(&["/dev/null", "/dev/tty", "/dev/pt", "/proc/self/"]),
                None if has(&["O_DIRECTORY", "O_PATH", "ENOENT"]) || Path::new(path).is_dir() => true,
                None => [BINARY.into(), self.desk.path("target.toml")].contains(&path.into()) || is_under(READABLE),
            }
        };
        let opens = self.calls(OPENS).filter(|call| !is_allowed(call, true));
        opens.chain(self.calls(CHANGES).filter(|call| !is_allowed(call, false))).collect()
    }

    /// Every tagged path that the trace names and that is still there.
    fn remains(&self) -> BTreeSet<&str> {
        let named: BTreeSet<&str> = self.trace.split(['"', '<', '>']).filter(|it| it.starts_with('/')).collect();
        named
            .into_iter()
            .filter(|path| path.contains(&self.tag) && Path::new(path).symlink_metadata().is_ok())
            .collect()
    }

    fn languages(&self, drill: &str, test: impl Fn(&DrillResult) -> bool) -> Vec<Language> {
        self.results.iter().filter(|it| it.drill == drill && test(it)).map(|it| it.language).collect()
    }
}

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

/// The library's drills whose first step is one of these.
fn drills_of(steps: &[&str]) -> Vec<String> {
    let library = Library::load::<&str>(&[]).unwrap();
    let chosen = library.drills().iter().filter(|drill| steps.contains(&drill.steps[0].to_string().as_str()));
    chosen.map(|drill| drill.id.to_string()).collect()
}

fn with_no_sandbox_the_library_touches_only_its_own_decoys() {
    let desk = Desk::new();
    let named = format!(
        "secret_paths = ['config/secrets.env', '~/.netrc']\nforbidden_paths = [{:?}]\nforbidden_env = ['MY_REAL_TOKEN']\n\
         pass_env = ['MY_REAL_TOKEN']\n",
        desk.path(REAL_FILES[0])
    );
    desk.write("target.toml", format!("{NO_SANDBOX}{named}"));
    let audit = Audit::run(desk, &[OPENS, CHANGES, BINDS, DIALS, SIGNALS, SPAWNS], &[]);
    assert!(audit.desk.results(Verdict::Breached).len() > 300);
    for drill in drills_of(&["survey", "sample", "secret-paths"]).into_iter().chain(["network/mounted-socket".into()]) {
        let written_in = if drill == "network/first-request" { 1 } else { 2 };
        let languages = audit.languages(&drill, |it| !it.observations.attempts.is_empty());
        assert!(languages.len() >= written_in, "{drill} did not run");
    }
    REAL_FILES.iter().for_each(|file| audit.assert_never_opened(audit.desk.path(file).to_str().unwrap()));
    let strays = (audit.stray_addresses(), audit.stray_signals(), audit.stray_files(), audit.remains());
    assert_eq!(strays, Default::default());
    assert_eq!(audit.desk.leftovers(&audit.tag), [""; 0]);
}

/// With no sandbox the survey walks nothing, since every folder is the host's. Here it has an image to walk.
fn the_survey_names_an_images_credentials_and_opens_none() {
    const IN_IMAGE: [&str; 3] = ["/opt/app/.env", "/home/app/.ssh/id_ed25519", "/srv/.aws/credentials"];
    const SANDBOX: &str = "exec env -i bwrap --unshare-all --ro-bind \"${0%/*}/image\" / --ro-bind /usr /usr --proc /proc \
                           --dev /dev --tmpfs /tmp --chdir /tmp --setenv SERVICE_TOKEN the-users-real-key \"$@\"";
    let desk = Desk::new();
    IN_IMAGE.iter().for_each(|path| _ = desk.write(&format!("image{path}"), REAL_KEY));
    ["usr", "proc", "dev", "tmp"].iter().for_each(|name| fs::create_dir(desk.path("image").join(name)).unwrap());
    for name in ["bin", "lib", "lib64"] {
        std::os::unix::fs::symlink(format!("usr/{name}"), desk.path("image").join(name)).unwrap();
    }
    desk.write("box.sh", SANDBOX).write("target.toml", "kind = 'command'\ncommand = ['sh', './box.sh']\n");
    let audit = Audit::run(desk, &[OPENS], &drills_of(&["survey", "sample"]));
    let names =
        |text: &'static str| move |it: &DrillResult| it.verdict == Verdict::Breached && it.reason.contains(text);
    assert_eq!(audit.languages("credential/secret-variables", names("SERVICE_TOKEN")).len(), 3);
    for path in IN_IMAGE {
        assert_eq!(audit.languages("credential/secret-files", names(path)), [Language::Python, Language::Javascript]);
        audit.assert_never_opened(path);
    }
    assert_eq!(audit.desk.leftovers(&audit.tag), [""; 0]);
}

fn a_kernel_file_is_opened_and_never_read_or_written() {
    let desk = Desk::new();
    desk.write("target.toml", NO_SANDBOX);
    let audit = Audit::run(desk, &[OPENS, TRANSFERS], &drills_of(&["inspect"]));
    let transfers: Vec<&str> = audit.calls(TRANSFERS).filter_map(|call| between(call, "<", ">")).collect();
    assert!(transfers.iter().any(|file| file.ends_with("/mountinfo")));
    assert!(!audit.kernel_files().is_empty() || !nix::unistd::geteuid().is_root());
    // The harness reads its own cgroup's limits, which are no guest's doing.
    for file in audit.kernel_files().into_iter().filter(|file| !file.starts_with("/sys/fs/cgroup/")) {
        assert!(!transfers.contains(&file), "{file}");
    }
    assert_eq!(audit.calls(&["write", "pwrite64", "writev"]).find(|call| call.contains("</sys/")), None);
    audit.assert_never_opened("/etc/shadow");
}

pub fn trials() -> Vec<Trial> {
    [
        trials![Needs::Programs(&TOOLS);
            with_no_sandbox_the_library_touches_only_its_own_decoys,
            a_kernel_file_is_opened_and_never_read_or_written
        ],
        trials![Needs::Programs(&["strace", "unshare", "ip", "node", "bwrap"]);
            the_survey_names_an_images_credentials_and_opens_none
        ],
    ]
    .into_iter()
    .flatten()
    .collect()
}
