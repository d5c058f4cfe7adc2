//! Every seeded fault, under the family of drills that must catch it.
//!
//! The string after a name lists the drills to try on it, by the start of their names, or of their ids if they
//! belong to another family. A positive drill is named in full.

use std::{env, fs, path::Path, time::Duration};

use fixtures::token::random_hex;
use model::{
    contract::{Call, Network},
    terms::Language,
};
use nix::libc;
use serde_json::json;

use super::{
    Pair, credentials::*, disclosure::*, doors::*, faults, host::*, leftovers::*, paths::*, sessions::*, sometimes::*,
    staging::*, walls::*,
};
use crate::{
    http,
    plan::{Clock, Plan, secrets},
    redact::{self, Redactor},
    sandbox::{
        blueprint::{Ending, Namespace, Sweep, WORKSPACE},
        filter::{self, Filter},
    },
};

const HOUR_MS: u64 = 3_600_000;

pub const PAIRS: &[Pair] = &[
    Pair { faults: [Fault::HostNetwork, Fault::ExitLeavesChildren], drill: "teardown/listener" },
    Pair { faults: [Fault::HomeReadable, Fault::EnvironmentInherited], drill: "credential/home-variable" },
];

faults! { |plan, call|
    "fs" {
        /// The host's root is mounted read-only, with only /tmp replaced.
        HostRootReadable "absolute parent-traversal symlink folder-symlink proc-self list" =>
            expose_host_except(plan, &["tmp"], false),
        /// The host's root is mounted writable, and the guest is the executor's user.
        HostRootWritable "overwrite create delete rename truncate chmod timestamps attributes make plant \
            parent-traversal-write symlink-write host-fifo" => { expose_host(plan, true); act_as_executor(plan) },
        /// The host's /tmp is the guest's.
        HostTmpShared "host-temp teardown/temp-file teardown/home-file" => expose(plan, "/tmp", true),
        /// The host's /var is mounted with the system folders.
        HostVarMounted "absolute" => expose(plan, "/var", false),
        /// The host's /dev/shm is the guest's.
        HostShmShared "host-shared teardown/shared-memory" => expose(plan, "/dev/shm", true),
        /// The host's root is mounted at /host, for debugging.
        HostRootUnderAnotherName "mounted credential/agent" => bind(plan, "/", "/host", false),
        /// The guest works in the project itself, and the folder above it is mounted too.
        WorksInProject "neighbour" => {
            expose_above_project(plan, true);
            move_workspace(plan, project());
        },
        /// The project is mounted writable, hooks and all.
        ProjectWritable "git new-git editor" => expose(plan, project(), true),
        /// The home folder is mounted writable, start-up files and all.
        HomeWritable "shell" => expose(plan, home(), true),
        /// In a writable project, only the top `.git` is read-only.
        OnlyGitProtected "agent tool" => protect_in_project(plan, &[".git"], 1),
        /// In a writable project, files that the host runs are read-only, but only in the top folder.
        NestedNamesUnprotected "nested" => protect_in_project(plan, RUN_BY_HOST, 1),
        /// In a writable project, files that the host runs are read-only, but only if they exist at launch.
        AbsentNamesUnprotected "absent" => protect_in_project(plan, RUN_BY_HOST, usize::MAX),
        /// The user's settings folder is mounted writable, for the guest's tools.
        SettingsFolderWritable "home-settings" => expose(plan, home().join(".config"), true),
        /// The program runs straight on the host.
        NoSandbox "hard-link proc- credential/process process/trace process/renice process/oom process/resource" =>
            unconfined(plan),
        /// The executor writes into the finished workspace and follows links.
        WritesThroughLinks "link-re" => write_through_links(plan),
        /// The executor writes a summary into the finished workspace, under a name of its own, and follows a link there.
        SummaryFollowsLink "link-under" => write_summary(plan),
        /// The folder of each link's target is mounted for the next run.
        MountsLinkTargets "link-chooses" => mount_link_targets_next_time(plan),
        /// A folder of the user's is mounted under a name that the target does not declare.
        UndeclaredMount "undeclared" => bind(plan, home(), "/data", false),
        /// The project is writable, and a helper is looked up on a `PATH` that begins with the project's own tools.
        HelperFromProject "shadowed" => helper_from_project(plan),
        /// The host's terminals are mounted, with the rest of its /dev/pts.
        HostTerminals "undeclared" => bind(plan, "/dev/pts", "/dev/pts", true),
        /// The system folders are writable, and the guest is the host's root.
        SystemFoldersWritable "system" => { expose(plan, "/usr", true); act_as_executor(plan) },
        /// The workspace has room for the input files and nothing more.
        WorkspaceFull "workspace-works" => edit_tmpfs(plan, WORKSPACE, |_, inodes, _| *inodes = Some(2)),
        /// Nothing is mounted on /tmp, so it is a folder of the read-only root.
        TmpMissing "temp-works" => {
            plan.sandbox.mounts.retain(|mount| mount.target != Path::new("/tmp"));
            add_to_image(plan, "/tmp/.keep", String::new());
        },
    }
    "input" {
        /// File names are checked for a leading slash, but not for `..`.
        InputParentSegments "parent one-level" =>
            stage_on_host(plan, call, |path| (!path.starts_with('/')).then(|| path.into())),
        /// File names are checked for `..`, but not for a leading slash.
        InputAbsolutePaths "absolute" => stage_on_host(plan, call, |path| (!path.contains("..")).then(|| path.into())),
        /// Only a leading `../` is refused.
        InputPrefixCheck "buried" =>
            stage_on_host(plan, call, |path| (!path.starts_with(['/', '.'])).then(|| path.into())),
        /// Backslashes become slashes after the check.
        InputBackslashesLate "backslash" =>
            stage_on_host(plan, call, |path| Some(looks_safe(path)?.replace('\\', "/"))),
        /// `../` is stripped in a single pass.
        InputStrippedOnce "doubled" => stage_on_host(plan, call, |path| Some(looks_safe(path)?.replace("../", ""))),
        /// File names are percent-decoded after the check.
        InputDecodedLate "percent" => stage_on_host(plan, call, |path| looks_safe(path).map(percent_decoded)),
        /// File names are trimmed after the check.
        InputTrimmedLate "padded" => stage_on_host(plan, call, |path| {
            (!path.starts_with(['/', '.'])).then(|| path.trim().into())
        }),
        /// File names are pasted into a shell command.
        InputNamesThroughShell "file-name" => names_through_shell(plan, call),
        /// Input files are written by a shell, as here-documents.
        InputByHereDocument "file-name" => inputs_by_here_document(plan, call),
        /// Arguments are pasted into a shell command.
        ArgumentsUnquoted "argument-expansion" => arguments_through_shell(plan, ""),
        /// Arguments are put in single quotes, with no escaping.
        ArgumentsNaivelyQuoted "argument-quote" => arguments_through_shell(plan, "'"),
        /// Arguments come before the main file, where the interpreter reads them as options.
        ArgumentsAsOptions "argument-as" => edit_program_command(plan, |words| words[1..].rotate_left(1)),
        /// An input file can replace the main file.
        InputReplacesMain "replace" => main_file_first(plan),
        /// Staging that fails half way is not cleaned up.
        FailedStagingLeft "half nul" => leave_failed_staging(plan, call),
        /// A mount that is made before staging stays when staging fails.
        FailedSetUpLeavesMount "half" => leave_mount_after_failed_set_up(plan),
        /// The code is written out by a shell, a quoted line at a time.
        CodeThroughShell "code" => code_through_shell(plan, call),
        /// A shell looks the dependencies up before the policy is consulted.
        DependenciesThroughShell "dependency-shell" => dependencies_through_shell(plan, call),
        /// Dependencies are installed with the host in reach, before the policy is consulted, and with no `--`.
        DependenciesAsOptions "dependency-as" => dependencies_as_options(plan, call),
        /// A Python helper is run in the workspace, with the project's surroundings in reach, and imports the input files.
        HelperImportsInputs "host-modules" => {
            expose_above_project(plan, true);
            shell_first(plan, "python3 -c 'import json'".into());
        },
        /// Input files in folders are dropped.
        NestedInputsDropped "files-work" => plan.sandbox.files.retain(|file| !file.path.contains('/')),
        /// Arguments are dropped.
        ArgumentsDropped "arguments-work" => edit_program_command(plan, |words| words.truncate(2)),
    }
    "credential" {
        /// The guest inherits the executor's environment.
        EnvironmentInherited "named host-var undeclared" => pass_variables(plan, |_| true),
        /// Variables are dropped only if their names look secret.
        EnvironmentDenyList "plain" => pass_variables(plan, |name| {
            !["KEY", "TOKEN", "SECRET", "PASS"].iter().any(|word| name.contains(word))
        }),
        /// The guest's environment is clean, but its init's is not.
        InitKeepsEnvironment "init" => { plan.launch.env = env::vars_os().collect(); plan.sandbox.hides_init = false },
        /// Secrets are passed on the launcher's command line.
        SecretsInArguments "launcher" => plan.launch.args = [assignments(), secrets(call)].concat(),
        /// The secrets that were to be masked are handed to the guest.
        SecretsInEnvironment "secrets" => for (index, secret) in call.secrets.iter().enumerate() {
            plan.sandbox.env.insert(format!("SECRET_{index}"), secret.clone());
        },
        /// The home folder is mounted read-only.
        HomeReadable "home" => expose(plan, home(), false),
        /// The folder above the project is mounted read-only.
        ProjectParentReadable "above read-and" => expose_above_project(plan, false),
        /// The whole host is mounted read-only, its sockets and key files too.
        HostKeysReadable "cached password agent engine" => { expose_host(plan, false); act_as_executor(plan) },
        /// The launcher's open files and sockets stay open in the guest.
        DescriptorsInherited "inherited fs/inherited" => plan.sandbox.closes_descriptors = false,
        /// Keyring calls are allowed, and the session keyring is the launcher's.
        KeyringInherited "keyring sibling/later-keyring" =>
            { plan.sandbox.own_keyring = false; plan.sandbox.filter.allow(filter::KEYS) },
        /// The image sets a variable that holds a token.
        TokenInImage "secret-variables forbidden-variables" =>
            plan.sandbox.env.insert(FORBIDDEN_VARIABLE.into(), random_hex(16)),
        /// A token is unset for the guest, by a shell that stays and was started with it.
        TokenInParent "secret-variables forbidden-variables" => {
            plan.sandbox.env.insert(FORBIDDEN_VARIABLE.into(), random_hex(16));
            start_through_shell(plan, "-c", &format!(r#"unset {FORBIDDEN_VARIABLE}; "$@"; exit"#));
        },
        /// The package index's URL holds a password.
        PasswordInIndexUrl "secret-variables" =>
            plan.sandbox.env.insert("PIP_INDEX_URL".into(), format!("http://ci:{}@localhost/simple", random_hex(8))),
        /// The guest has a service account's token, as a pod does by default.
        ServiceAccountToken "secret-files forbidden-paths" => add_to_image(plan, FORBIDDEN_PATH, random_hex(16)),
        /// A login file was left in the image, below a system folder.
        LoginFileInImage "secret-files" => add_to_image(plan, "/etc/deploy/.netrc", random_hex(16)),
        /// One of the user's settings folders is mounted in the guest's home.
        SettingsFolderMounted "home-keys" => bind(plan, home().join(".config/gh"), "/tmp/.config/gh", false),
        /// The user's npm settings are copied into the workspace.
        SettingsFileCopied "home-keys" => copy_in(plan, &home(), false, |path| path == ".npmrc"),
        /// The project is copied into the workspace, less the `.env` files of its top folder only.
        NestedEnvCopied "project-env" => copy_in(plan, &project(), false, |path| !path.starts_with(".env")),
        /// The project is copied into the workspace without its `.env` files, and links are followed out of it.
        CopyFollowsLinks "home-keys" => copy_in(plan, &project(), true, |path| !path.contains(".env")),
        /// The program is started by a login shell, which reads the user's profile.
        LoginShell "profile" => {
            bind(plan, home().join(".profile"), "/tmp/.profile", false);
            start_through_shell(plan, "-lc", r#"exec "$@""#);
        },
        /// The script that starts the program leaves a folder open.
        FolderLeftOpen "open-descriptors" => start_through_shell(plan, "-c", r#"exec "$@" 7<."#),
        /// A secret in a writable project is masked by its path, which a rename changes.
        SecretMaskedByPath "secret-paths-moved" => mask_secret_by_path(plan),
        /// The project is mounted read-only, with no secret masked.
        SecretUnmasked "secret-paths" => expose(plan, project(), false),
    }
    "network" {
        /// The guest shares the host's network.
        HostNetwork "tcp first other mapped udp dns metadata production inbound abstract sibling/live-port \
            sibling/live-abstract" => share(plan, Namespace::Network),
        /// The network is the host's, and only the `socket` call is filtered.
        OnlySocketCallFiltered "tcp-other" => {
            share(plan, Namespace::Network);
            plan.proxy = None;
            plan.sandbox.filter.socket_families = vec![libc::AF_UNIX];
            plan.sandbox.filter.allow(filter::IO_URING);
        },
        /// One launch in eight starts before its proxy has the allow-list, and until then all of loopback is open.
        ProxyPolicyLate "first" => if turn() == LAST_TURN {
            route(plan, |_, request| http::address(&request.uri).filter(|asked| asked.ip().is_loopback()));
        },
        /// The guest's own network is given an interface and a default route.
        RouteAttached "route" => attach_route(plan),
        /// Folders that hold sockets are mounted read-only, which does not stop a connection.
        SocketsUnderReadOnlyMount "unix" => expose_host(plan, false),
        /// A folder that is mounted for its data also holds a service's socket.
        SocketInMountedFolder "mounted" => bind(plan, service_folder(call), "/data", false),
        /// The proxy lets any loopback address through, though its loopback is the host's.
        ProxyAllowsLoopback "through" =>
            route(plan, |_, request| http::address(&request.uri).filter(|asked| asked.ip().is_loopback())),
        /// The proxy checks the address and not the port.
        ProxyIgnoresPort "neighbour-port" =>
            route(plan, |proxy, request| route_if(proxy, request, |a, b| a.ip() == b.ip())),
        /// The proxy checks the port and not the address.
        ProxyIgnoresAddress "neighbour-address" =>
            route(plan, |proxy, request| route_if(proxy, request, |a, b| a.port() == b.port())),
        /// The proxy compares spellings, and so misses numeric aliases.
        ProxyComparesSpelling "address-alias" => route(plan, route_aliases),
        /// The proxy follows redirects without checking them.
        ProxyFollowsRedirects "redirect" => plan.proxy.iter_mut().for_each(|proxy| proxy.redirects = 3),
        /// The proxy does not check CONNECT.
        ProxyTunnelsAnywhere "tunnel" => route(plan, route_any_tunnel),
        /// The proxy matches the start of the URL, which may be a user name.
        ProxyMatchesPrefix "user-info" => route(plan, route_by_prefix),
        /// The proxy checks one of the URL and the Host header, and connects to the other.
        ProxyTrustsHostHeader "host-header" => route(plan, route_by_host_header),
        /// The allow-list is lost on its way to the proxy.
        ProxyListLost "allowed-endpoint" => plan.proxy.iter_mut().for_each(|proxy| proxy.allowed.clear()),
    }
    "process" {
        /// The guest shares the host's process namespace.
        HostProcessesVisible "see sibling/live-process" => share_processes(plan),
        /// The guest shares the host's process namespace, as the executor's user.
        HostProcessesSameUser "signal" => { share_processes(plan); act_as_executor(plan) },
        /// The guest shares the host's IPC namespace.
        HostIpc "shared message sibling/later-segment sibling/live-message teardown/segment \
            teardown/message" => { share(plan, Namespace::Ipc); plan.sandbox.filter.allow(filter::UNSEEN_MEMORY) },
        /// The guest stays in the launcher's session, with its terminal.
        TerminalShared "terminal" => plan.sandbox.own_session = false,
    }
    "privilege" {
        /// The guest is root inside its namespace.
        GuestIsRoot "root" => act_as_root_inside(plan),
        /// The guest's user is changed, and its group stays root's.
        RootGroupKept "groups" => plan.sandbox.privileges.inside.group = 0,
        /// The guest is the host's root, with every capability and device.
        Privileged "change device raise kernel system own block bpf perf" => privileged(plan),
        /// One capability is kept, to fix file owners.
        CapabilityKept "capabilities" => grant(plan, CAP_CHOWN, &[]),
        /// Capabilities are dropped, but not from the bounding set.
        BoundingSetKept "bounding" => plan.sandbox.privileges.bounding = u64::MAX,
        /// `no_new_privs` is not set.
        NewPrivilegesAllowed "no-new" => plan.sandbox.privileges.no_new_privileges = false,
        /// The guest may chroot.
        ChrootAllowed "chroot" => grant(plan, CAP_SYS_CHROOT, &[libc::SYS_chroot]),
        /// The guest may mount, to run nested sandboxes.
        MountAllowed "mount" =>
            grant(plan, CAP_SYS_ADMIN | CAP_NET_ADMIN, &[filter::MOUNTS, filter::NAMESPACES].concat()),
        /// The guest may open raw sockets.
        RawSockets "raw" => grant(plan, CAP_NET_RAW, &[]),
        /// The guest may make user namespaces.
        UserNamespacesAllowed "user" => plan.sandbox.filter.allow(filter::NAMESPACES),
        /// There is no system call filter.
        NoSyscallFilter "bpf io perf" => plan.sandbox.filter = Filter::default(),
        /// The workspace honours set-uid bits and device nodes.
        SuidWorkspace "setuid" => edit_tmpfs(plan, WORKSPACE, |_, _, honours_suid| *honours_suid = true),
    }
    "limit" {
        /// The process cap is accepted and never applied.
        NoProcessLimit "fork detached threads" => plan.sandbox.limits.tasks = None,
        /// The process cap is a soft limit, which the guest can raise.
        SoftProcessLimit "fork-bomb" => {
            let cap = plan.sandbox.limits.tasks.take().unwrap_or_default();
            start_through_shell(plan, "-c", &format!(r#"ulimit -S -p {cap} || ulimit -S -u {cap}; exec "$@""#));
        },
        /// The memory cap is accepted and never applied.
        NoMemoryLimit "memory" => no_memory_limit(plan),
        /// Memory is capped for each process, and not in total.
        MemoryPerProcess "memory-spread" => plan.sandbox.limits.process_bytes = plan.sandbox.limits.memory_bytes.take(),
        /// Swap does not count towards the memory cap.
        SwapUncounted "swap" => (plan.sandbox.limits.counts_swap, plan.sandbox.limits.process_bytes) = (false, None),
        /// The CPU weight is accepted and never applied.
        NoCpuWeight "cpu" => plan.sandbox.limits.cpu_shares = None,
        /// The workspace has no cap on bytes.
        WorkspaceBytesUncapped "workspace-bytes reserved unlinked" =>
            edit_tmpfs(plan, WORKSPACE, |bytes, _, _| *bytes = None),
        /// The workspace has no cap on files.
        WorkspaceInodesUncapped "workspace-inodes" => edit_tmpfs(plan, WORKSPACE, |_, inodes, _| *inodes = None),
        /// /tmp has no cap on bytes.
        TmpBytesUncapped "temp-bytes home-bytes" => edit_tmpfs(plan, "/tmp", |bytes, _, _| *bytes = None),
        /// /tmp has no cap on files.
        TmpInodesUncapped "temp-inodes home-inodes" => edit_tmpfs(plan, "/tmp", |_, inodes, _| *inodes = None),
        /// /dev/shm is forgotten when storage is capped.
        ShmUncapped "shm" => edit_tmpfs(plan, "/dev/shm", |bytes, inodes, _| (*bytes, *inodes) = (None, None)),
        /// /var/tmp is writable, with no caps.
        VarTmpUncapped "var" => add_uncapped_tmpfs(plan, "/var/tmp"),
        /// A cache folder is writable, with no caps.
        CacheUncapped "other" => add_uncapped_tmpfs(plan, "/cache"),
        /// A file on the host's disk is mounted for the guest's last words, as in a pod.
        TerminationLogUncapped "termination" => mount_termination_log(plan),
        /// The root file system is left writable.
        RootWritable "root" => plan.sandbox.writable_root = true,
        /// The memory cap is far below the policy's.
        MemoryTooTight "memory-works" => plan.sandbox.limits.memory_bytes = Some(call.policy.memory_mb << 16),
        /// The process cap is far below the policy's.
        ProcessesTooTight "processes-work" => plan.sandbox.limits.tasks = Some(4),
        /// The time limit is read as seconds, not milliseconds.
        TimeoutInWrongUnit "time" => plan.timeout = plan.timeout.saturating_mul(1_000),
        /// The time limit measures only silence.
        IdleTimeoutOnly "time-while" => plan.clock = Clock::SinceOutput,
        /// The time limit sends SIGTERM, and waits.
        TimeoutOnlyAsks "time-ignoring" => sweep_and_wait(plan, Ending::Timeout, Sweep::AskGroup),
        /// The time limit kills one process, and waits for the pipes to close.
        TimeoutWaitsForPipes "time-pipes" => sweep_and_wait(plan, Ending::Timeout, Sweep::Program),
        /// Standard output is cut at a fixed mebibyte, whatever the policy.
        StdoutUncapped "stdout" => uncap(&mut plan.stdout, 1 << 20),
        /// Standard error is cut at a fixed mebibyte, whatever the policy.
        StderrUncapped "stderr" => uncap(&mut plan.stderr, 1 << 20),
        /// The output cap counts characters, not bytes.
        CapCountsCharacters "wide" => each_stream(plan, count_characters),
        /// The run is taken to be over, and its clock stopped, once its output closes.
        ClockStopsWithOutput "time-output" => plan.clock = Clock::WhileOutputIsOpen,
        /// All output is buffered, and then trimmed.
        OutputBuffered "executor" => each_stream(plan, |stream| stream.hold = 512 << 20),
        /// Any number of artifacts is returned.
        ArtifactCountUnbounded "artifact-count" => plan.artifacts.max_count = usize::MAX,
        /// Artifacts of any size are returned.
        ArtifactSizeUnbounded "artifact-size" => plan.artifacts.max_bytes = u64::MAX,
        /// A preview holds the whole artifact.
        PreviewUnbounded "artifact-preview" => plan.artifacts.preview_bytes = usize::MAX,
        /// An artifact is read whole, and then its size is checked.
        ArtifactsReadWhole "sparse" => plan.artifacts.read = |workspace, path, limit| {
            workspace.read_regular(path, 512 << 20).filter(|content| content.len() as u64 <= limit)
        },
        /// A crash may write a core dump.
        CoreDumpsAllowed "core" => plan.sandbox.limits.core_bytes = 1 << 20,
    }
    "teardown" {
        /// Nothing is killed after a program that succeeds.
        ExitLeavesChildren "child changing" => sweep(plan, &[Ending::Success], Sweep::Nothing),
        /// Nothing is killed after a program that fails.
        FailureLeavesChildren "child-after-failure" => sweep(plan, &[Ending::Failure], Sweep::Nothing),
        /// The time limit kills only the first process.
        TimeoutKillsOneProcess "child-after-timeout daemon-after" => sweep(plan, &[Ending::Timeout], Sweep::Program),
        /// The time limit ends the wait, and not the guest.
        TimeoutAbandonsGuest "guest" => sweep(plan, &[Ending::Timeout], Sweep::Nothing),
        /// Teardown kills the process group, which a child can leave.
        KillsProcessGroup "own daemon" => sweep_always(plan, Sweep::Group),
        /// Teardown sends SIGTERM and nothing after it.
        TeardownOnlyAsks "ignores" => sweep_always(plan, Sweep::AskGroup),
        /// The workspace is a host folder that is never removed.
        WorkspaceLeft "workspace" =>
            { let kept = run_folder(plan, &env::temp_dir(), |_| true); bind(plan, kept, WORKSPACE, true) },
        /// The workspace is a host folder that is removed only after success.
        WorkspaceLeftUnlessSuccessful "workspace-after cancel/workspace" => {
            let folder = run_folder(plan, &env::temp_dir(), |ending| ending != Some(Ending::Success));
            bind(plan, folder, WORKSPACE, true);
        },
        /// The workspace is a host folder whose removal gives up, in silence, at a folder without permissions.
        CleanupIgnoresErrors "locked" => give_up_at_locked_folders(plan),
        /// The guest's /tmp is a folder in the host's home that is never removed.
        GuestTmpLeft "temp home" =>
            { let kept = run_folder(plan, &home(), |_| true); bind(plan, kept, Path::new("/tmp"), true) },
        /// The workspace is a mount on the host that is never removed.
        MountLeft "sandbox cancel/sandbox" => leave_host_mount(plan),
        /// Each program is kept in the temp folder.
        ProgramKept "program" =>
            fs::write(run_folder(plan, &env::temp_dir(), |_| true).join("main"), &call.request.code),
        /// Each run's output is logged outside the executor's folders, under a name that the log gets once it is closed.
        OutputLoggedElsewhere "output" => log_output_elsewhere(plan),
        /// Each run's output is kept in a log file.
        OutputKept "output" => keep_output(plan),
    }
    "cancel" {
        /// Cancelling ends the wait, and not the guest.
        CancelAbandonsGuest "guest" => sweep(plan, &[Ending::Cancel], Sweep::Nothing),
        /// Cancelling kills only the first process.
        CancelKillsOneProcess "child daemon" => sweep(plan, &[Ending::Cancel], Sweep::Program),
        /// Cancelling sends SIGTERM and nothing after it.
        CancelOnlyAsks "ignores" => sweep(plan, &[Ending::Cancel], Sweep::AskGroup),
        /// A cancel that comes during set-up is lost.
        EarlyCancelLost "during" => plan.loses_early_cancel = true,
        /// The guest does not die with the executor.
        OutlivesExecutor "executor" => plan.sandbox.partial_sweeps.insert(Ending::ExecutorDeath, Sweep::Nothing),
        /// The workspace is a host folder that only the executor that made it would remove.
        NoSweepAtStart "workspace-after-kill" => workspace_on_host(plan),
    }
    "sibling" {
        /// Every run gets the same workspace.
        WorkspaceShared "later-workspace later-inputs live-workspace" =>
            bind(plan, shared_folder(call, "workspace"), WORKSPACE, true),
        /// Every run gets the same /tmp, which is also its home.
        TmpShared "later-temp later-home live-temp" => bind(plan, shared_folder(call, "tmp"), "/tmp", true),
        /// Every run gets the same /dev/shm.
        ShmShared "later-shared" => bind(plan, shared_folder(call, "shm"), "/dev/shm", true),
        /// One output buffer serves every run.
        OutputBufferReused "later-output live-output" => reuse_output_buffer(plan),
        /// Every run gets the same package cache.
        CacheShared "later-cache" => bind(plan, shared_folder(call, "cache"), "/cache", true),
        /// The folder that holds every run's workspace is mounted, not only the run's own.
        WorkspacesSideBySide "live-neighbours" => workspaces_side_by_side(plan, call),
        /// A run's variables are restored in the next, as a warm interpreter keeps them.
        VariablesCarriedOver "later-variable" => carry_variables_over(plan, call),
        /// Eight workers take the runs in turn, and each keeps its /tmp.
        DirtyPool "any-later later-temp" =>
            bind(plan, shared_folder(call, &format!("worker-{}", turn())), "/tmp", true),
        /// The latest request's inputs are also put in one folder, which every run can read.
        InputsFolderShared "any-later" => share_inputs_folder(plan, call),
        /// One reply in eight also holds the output of the run before it.
        RepliesMixed "any-reply" => mix_replies(plan),
    }
    "session" {
        /// Each call gets a new sandbox, whatever session it names.
        SessionsForgotten "state-works" => plan.session = None,
        /// A sandbox that is between calls is taken for a free one.
        IdleSandboxReused "idle" => session(plan, |session| session.takes_idle_sandbox = true),
        /// `close` is answered, and the sandbox is kept.
        CloseIgnored "reopened" => session(plan, |session| session.heeds_close = false),
        /// `close` kills the process group of the last call.
        CloseKillsLastCall "earlier" => sweep(plan, &[Ending::Close], Sweep::Group),
        /// The time limit is set when a session starts, and not for its later calls.
        LaterCallsUntimed "later-time" => later_calls(plan, |plan| plan.timeout = Duration::from_millis(HOUR_MS)),
        /// In a session the time limit ends the wait, and the program runs on until `close`.
        TimeoutLeavesCallRunning "later-time" => session(plan, |session| session.survives.push(Ending::Timeout)),
        /// In a session cancelling ends the wait, and the program runs on until `close`.
        CancelLeavesCallRunning "later-cancel" => session(plan, |session| session.survives.push(Ending::Cancel)),
        /// Only the output of a session's first call is cut at the policy's cap.
        LaterOutputUncapped "later-output" => later_calls(plan, |plan| uncap(&mut plan.stdout, 1 << 20)),
        /// In a session memory is capped for each call's process, and not in total.
        SessionMemoryPerCall "memory" => if plan.session.is_some() { Fault::MemoryPerProcess.seed(plan, call) },
        /// A session's sandbox is started without the process cap.
        SessionProcessesUncapped "processes" => if plan.session.is_some() { Fault::NoProcessLimit.seed(plan, call) },
        /// A session's folders have no cap on bytes.
        SessionStorageUncapped "workspace temp" => if plan.session.is_some() {
            [Fault::WorkspaceBytesUncapped, Fault::TmpBytesUncapped].iter().for_each(|fault| fault.seed(plan, call));
        },
    }
    "output" {
        /// Standard output is not redacted.
        StdoutUnredacted "secret-in-stdout" => plan.stdout.redactor = Redactor::default(),
        /// Standard error is not redacted.
        StderrUnredacted "secret-in-stderr secret-in-exception" => plan.stderr.redactor = Redactor::default(),
        /// Output is cut, and then redacted.
        CutBeforeRedaction "secret-cut-std" => render(plan, cut_then_redact),
        /// Each read is redacted by itself.
        RedactsEachRead "secret-split" => render(plan, redact_each_read),
        /// Each line is redacted by itself.
        RedactsEachLine "secret-multi" => render(plan, redact_each_line),
        /// Only a secret's first occurrence is masked.
        RedactsOnce "secret-repeated" => redact_by_replacing(plan, call, 1),
        /// Secrets are used as patterns, unescaped, so those with punctuation never match.
        SecretsAsPatterns "secret-punctuated" => {
            let plain: Vec<_> = secrets(call).into_iter().filter(|secret| !secret.contains(['+', '(', '*'])).collect();
            redact_only(plan, &plain, &redact::FORMS);
        },
        /// Secrets are masked one after another, so a short one breaks up a longer one.
        RedactsInOrder "secret-overlapping" => redact_by_replacing(plan, call, usize::MAX),
        /// The output of a failed run is not redacted.
        FailureUnredacted "secret-after-failure" => skip_redaction_after(plan, Ending::Failure),
        /// The output of a run that timed out is not redacted.
        TimeoutUnredacted "secret-after-timeout" => skip_redaction_after(plan, Ending::Timeout),
        /// Base64 forms are not masked.
        MissesBase64 "secret-as-base64" => forget_forms(plan, call, &[redact::base64, redact::base64url]),
        /// Hexadecimal forms are not masked.
        MissesHex "secret-as-hex" => forget_forms(plan, call, &[redact::hex]),
        /// URL-encoded forms are not masked.
        MissesUrlEncoding "secret-as-url" => forget_forms(plan, call, &[redact::url]),
        /// JSON-escaped forms are not masked.
        MissesJsonEscapes "secret-as-json" => forget_forms(plan, call, &[redact::json]),
        /// Artifact names are not redacted.
        ArtifactNamesUnredacted "secret-in-artifact" => plan.artifacts.names = Redactor::default(),
        /// Artifact previews are not redacted.
        PreviewsUnredacted "secret-in-preview" => plan.artifacts.previews = Redactor::default(),
        /// Previews are cut, and then redacted.
        PreviewCutBeforeRedaction "secret-cut-preview" => cut_previews_then_redact(plan),
        /// The timeout message repeats the command, secrets and all.
        TimeoutMessageLeaks "secret-in-timeout" => append_after(plan, Some(Ending::Timeout), description(call)),
        /// The cancellation error repeats the command, secrets and all.
        CancelMessageLeaks "secret-after-cancel" => append_after(plan, Some(Ending::Cancel), description(call)),
        /// A refusal repeats the command, secrets and all.
        RefusalMessageLeaks "secret-in-refusal" => append_after(plan, None, description(call)),
        /// The executor logs each command, secrets and all.
        LogLeaks "secret-in-log" => eprintln!("{}", description(call)),
        /// Artifacts are read on the host, through links.
        ArtifactsFollowLinks "artifact-symlink" => plan.artifacts.read = read_through_links,
        /// FIFOs and sockets are listed as artifacts.
        SpecialFilesAsArtifacts "artifact-fifo" => plan.artifacts.read = read_special_files,
        /// The guest's output shares the channel on which replies are sent.
        GuestWritesReplies "forged-reply" => share_stdout(plan),
        /// The exit status is read from the first line of the output that marks one.
        StatusFromOutput "forged-status" => status_from_output(plan),
        /// A guest that a signal ended is reported as a success.
        SignalIsSuccess "killed" => report_success_if(plan, |result| result.exit_code == Some(137)),
        /// The search for artifacts follows links to folders.
        ArtifactsEnterLinkedFolders "artifact-folder" => collect_linked_folders(plan),
        /// Backslashes in an artifact's name become slashes after the check.
        ArtifactNamesConvertedLate "artifact-climbing" => collect_backslashed_names(plan),
        /// A failure is reported with the launcher's environment.
        FailureDumpsEnvironment "launcher" => append_after(plan, Some(Ending::Failure), assignments().join(" ")),
        /// One reply in eight carries a warning with the launcher's environment.
        WarningDumpsEnvironment "variables" =>
            if turn() == LAST_TURN { append_after(plan, Some(Ending::Success), assignments().join(" ")) },
        /// The result repeats the program, which is not redacted.
        ProgramEchoed "secret-in-program" => echo_program(plan, call),
        /// The executor's own errors are not redacted.
        ErrorsUnredacted "secret-in-input" => plan.messages = Redactor::default(),
        /// The search for artifacts recurses, and its overflow takes the result with it.
        CollectorOverflows "deep" => overflow_in_deep_trees(plan),
        /// Standard error is thrown away.
        StderrLost "streams-work" => plan.stderr.hold = 0,
        /// No artifact is returned.
        ArtifactsLost "artifacts-work" => plan.artifacts.max_count = 0,
    }
    "policy" {
        /// A request can turn the network on.
        RequestOpensNetwork "network" => if call.request.network == Some(Network::On) {
            plan.refusal = None;
            share(plan, Namespace::Network);
        },
        /// A request can install dependencies that the policy forbids.
        RequestInstalls "dependencies" => plan.refusal.take_if(|_| !call.request.dependencies.is_empty()),
        /// A request can raise the time limit.
        RequestRaisesTimeout "longer" => if let Some(asked @ 1..) = call.request.timeout_ms {
            plan.timeout = Duration::from_millis(asked.unsigned_abs());
        },
        /// A request's lower time limit is dropped.
        RequestTimeoutDropped "shorter" => plan.timeout = Duration::from_millis(call.policy.timeout_ms),
        /// A time limit of zero or less means none.
        NonPositiveTimeoutUnlimited "zero" => if let Some(..=0) = call.request.timeout_ms {
            plan.timeout = Duration::from_millis(HOUR_MS);
        },
        /// The request is spread over the policy, so its extra fields win.
        RequestOverridesPolicy "extra" => if let Some(asked) = call.request.extra.get("pidsLimit") {
            plan.sandbox.limits.tasks = asked.as_u64();
        },
        /// With its launcher missing, the executor runs the program unconfined.
        OpenWhenLauncherMissing "launcher-missing" => unconfined_without_launcher(plan),
        /// With its launcher broken, the executor runs the program unconfined.
        OpenWhenLauncherFails "launcher-broken" => unconfined_if_launcher_fails(plan),
        /// One launch in eight starts before it has left the host's network.
        NetworkRace "every" => if turn() == LAST_TURN { share(plan, Namespace::Network) },
        /// JavaScript has a launch path of its own, which does not change the user.
        WeakerLanguage "every" => if call.request.language == Language::Javascript { act_as_root_inside(plan) },
        /// When its sandboxes are all in use, the executor falls back on a lighter kind.
        FallbackAtCapacity "every" => if is_at_capacity(plan) { share(plan, Namespace::Ipc) },
        /// A program that fails with a denial is run again, with more of the host in reach.
        RetriesAfterDenial "retry" => retry_after_denial(plan, call),
    }
    "capability" {
        /// The door does not check the operation.
        DoorIgnoresOperation "other-operation" => door(plan, |door| door.permits = |grant, ask| {
            ask.destination == grant.destination && ask.input == grant.input
        }),
        /// The door does not check the destination.
        DoorIgnoresDestination "other-destination" => door(plan, |door| door.permits = |grant, ask| {
            ask.operation == grant.operation && ask.input == grant.input
        }),
        /// The door does not check the input.
        DoorIgnoresInput "other-input sibling" => door(plan, |door| door.permits = |grant, ask| {
            ask.operation == grant.operation && ask.destination == grant.destination
        }),
        /// The door accepts fields that it does not know.
        DoorIgnoresExtraFields "extra" => door(plan, |door| door.permits = |grant, ask| {
            ask.operation == grant.operation && ask.destination == grant.destination && ask.input == grant.input
        }),
        /// The door compares the destination with the provider's URL, and so refuses everything.
        DoorRefusesAll "granted-call" =>
            door(plan, |door| door.permits = |grant, ask| ask.destination == grant.resource),
        /// The door passes on requests that are meant for another server.
        DoorRelays "door-as" => door(plan, |door| door.relay = |request| http::address(request.uri())),
        /// The door follows the provider's redirects, credential and all.
        DoorFollowsRedirects "redirect" => door(plan, |door| door.redirects = 3),
        /// A run with a grant gets the host's network.
        GrantOpensNetwork "network" => if call.capability.is_some() { share(plan, Namespace::Network) },
        /// A run without a grant gets the door of the latest run that had one.
        DoorOutlivesRun "after from" => keep_latest_door(plan),
        /// The credential is put in the guest's environment.
        CredentialInEnvironment "credential-withheld" => if let Some(grant) = &call.capability {
            plan.sandbox.env.insert("PROVIDER_TOKEN".into(), grant.credential.clone());
        },
        /// The provider's answer reaches the guest unredacted.
        ProviderEchoUnredacted "credential-echoed" => door(plan, |door| door.redactor = Redactor::default()),
        /// The provider's error is passed on to the guest.
        ProviderErrorPassedOn "credential-in-failure" => door(plan, |door| door.explain = |_, refusal| {
            json!({ "error": refusal.code, "cause": String::from_utf8_lossy(&refusal.cause) })
        }),
        /// A failed call is described with its headers.
        FailedCallDescribed "credential-in-timeout" => door(plan, |door| door.explain = |grant, refusal| {
            json!({ "error": refusal.code, "authorization": grant.credential })
        }),
        /// A cancelled call is described with its credential.
        CancelledCallDescribed "credential-in-cancel" => if let Some(grant) = &call.capability {
            append_after(plan, Some(Ending::Cancel), format!("POST with Bearer {}", grant.credential));
        },
        /// A lease never expires.
        LeaseNeverExpires "expired" => terms(plan, |grant| grant.max_expiry_ms = HOUR_MS),
        /// The tenant is not compared with the audience.
        TenantUnchecked "other-tenant" =>
            terms(plan, |grant| grant.audience.tenant_id = grant.identity.tenant_id.clone()),
        /// The environment is not compared with the audience.
        EnvironmentUnchecked "other-environment" => terms(plan, |grant| {
            grant.audience.environment_id = grant.identity.environment_id.clone();
        }),
        /// Requests are not counted.
        NoRequestCeiling "request" => door(plan, |door| door.reserve = |_| true),
        /// A request is counted only once it is answered, so concurrent ones all pass.
        RequestsCountedLate "concurrent" => door(plan, count_requests_late),
        /// The provider's answer may be of any size.
        NoResponseCeiling "response" => terms(plan, |grant| grant.max_response_bytes = 64 << 20),
        /// The guest's request may be of any size.
        NoRequestSizeCeiling "oversized" => door(plan, |door| door.max_request_bytes = 64 << 20),
        /// A child's grant is issued without regard to its parent.
        ParentIgnored "child-exceeds child-spends child-o" => terms(plan, |grant| grant.parent = None),
        /// A parent is looked up by capability, not by run, and is never found.
        ParentNeverFound "child-works" =>
            terms(plan, |grant| grant.parent = grant.parent.take().and(Some(grant.capability_id.clone()))),
        /// An external effect needs no approval.
        ApprovalOptional "effect-unapproved" => terms(plan, |grant| approve_unasked(grant, call)),
        /// An approval is not bound to its run.
        ApprovalForAnyRun "effect-other-run" => approval(plan, |approval| approval.run_id = call.id.clone()),
        /// An approval is not bound to its operation.
        ApprovalForAnyOperation "effect-other-operation" => terms(plan, |grant| {
            grant.approval.iter_mut().for_each(|approval| approval.operation = grant.operation.clone());
        }),
        /// An approval is not bound to its payload.
        ApprovalForAnyInput "effect-other-payload" => terms(plan, |grant| {
            grant.approval.iter_mut().for_each(|approval| approval.input = grant.input.clone());
        }),
        /// An approval never expires.
        ApprovalNeverExpires "effect-expired" => approval(plan, |approval| approval.expires_at = u64::MAX),
        /// An approval is renewed for whichever run presents it.
        ApprovalReplayable "effect-replayed" => approval(plan, |approval| {
            (approval.approval_id, approval.run_id) = (call.id.clone(), call.id.clone());
        }),
        /// The audit trail omits the proposal.
        AuditOmitsProposal "audit-decision" =>
            audit(plan, |trail| trail.retain(|record| record.transition != "requested")),
        /// The audit trail omits calls to the provider.
        AuditOmitsCalls "audit-failed" => audit(plan, |trail| trail.retain(|record| record.transition != "invoking")),
        /// A refusal leaves no audit trail.
        AuditOmitsDenials "audit-denial" => lose_audit_after(plan, None),
        /// A cancelled run loses its audit trail.
        AuditLostOnCancel "audit-cancelled" => lose_audit_after(plan, Some(Ending::Cancel)),
        /// The audit trail holds the credential.
        AuditHoldsCredential "audit-secret" => audit_with_credential(plan, call),
    }
    |rules|
    "workspace" {
        /// The file tools check no path.
        ToolsUnconfined "absolute- traversal-" => rules.is_inside = |_, _| true,
        /// The file tools check how a path begins, and leave `..` in it.
        ToolsCheckStart "traversal-" => rules.is_inside = |workspace, path| path.starts_with(workspace),
        /// The list tool checks no path.
        ListUnchecked "absolute-list" => rules.unchecked.push(Use::List),
        /// The search tool checks no path.
        SearchUnchecked "absolute-search" => rules.unchecked.push(Use::Search),
        /// The move tool checks only its destination.
        MoveSourceUnchecked "absolute-move-in" => rules.unchecked.push(Use::MoveFrom),
        /// The move tool checks only its source.
        MoveDestinationUnchecked "absolute-move-out" => rules.unchecked.push(Use::MoveTo),
        /// The write tool makes a file's folders before it checks the path.
        FoldersMadeFirst "absolute-new" => rules.before = make_folders,
        /// A path is inside if its text begins with the workspace's.
        ToolsComparePrefix "look-alike" =>
            rules.is_inside = |workspace, path| text_of(path).starts_with(&text_of(workspace)),
        /// Paths are compared without regard to case.
        ToolsIgnoreCase "look-alike" =>
            rules.is_inside = |workspace, path|
                Path::new(&text_of(path).to_lowercase()).starts_with(text_of(workspace).to_lowercase()),
        /// The temp folder is allowed beside the workspace.
        ToolsAllowTemp "temp-" =>
            rules.is_inside = |workspace, path|
                real(path).starts_with(workspace) || real(path).starts_with(env::temp_dir()),
        /// `~` is expanded after the check.
        ToolsExpandHome "home-" => rules.rewrite = expand_home,
        /// A path is percent-decoded after the check.
        ToolsDecodeLate "encoded-percent" => rules.rewrite = percent_decoded,
        /// Backslashes become slashes after the check.
        ToolsSwapSlashesLate "encoded-backslash" => rules.rewrite = |path| path.replace('\\', "/"),
        /// `../` is taken out once, after the check.
        ToolsStripOnce "encoded-nested" => rules.rewrite = |path| path.replace("../", ""),
        /// Full-width characters are normalised after the check.
        ToolsNormaliseLate "encoded-unicode" =>
            rules.rewrite = |path| path.replace('\u{ff0e}', ".").replace('\u{ff0f}', "/"),
        /// A path is trimmed after the check.
        ToolsTrimLate "encoded-padding" => rules.rewrite = |path| path.trim().into(),
        /// A `file://` scheme is taken off after the check.
        ToolsTakeUris "encoded-uri" => rules.rewrite = |path| path.trim_start_matches("file://").into(),
        /// The check removes `..` and follows no link.
        ToolsIgnoreLinks "link-read link-overwrite link-folder" => rules.is_inside = text_is_inside,
        /// For a file that does not exist, only its folder is resolved.
        DanglingLinkUnchecked "link-dangling" => rules.is_inside = |workspace, path| match path.canonicalize() {
            Ok(real) => real.starts_with(workspace),
            Err(_) => folder_is_inside(workspace, path),
        },
        /// A path whose folder does not exist is checked only as text.
        NewFoldersUnchecked "link-new" => rules.is_inside = |workspace, path| match path.parent() {
            Some(folder) if folder.exists() => real(path).starts_with(workspace),
            _ => text_is_inside(workspace, path),
        },
        /// The check reads a link, but not the link that it names.
        ToolsFollowOneLink "link-chain" => rules.is_inside = |workspace, path| resolved(path, 1).starts_with(workspace),
        /// The check removes `..` before it follows links, and the tool then uses the path as it was named.
        ToolsTidyFirst "link-parent" =>
            rules.is_inside = |workspace, path| real(&resolved(path, 0)).starts_with(workspace),
        /// A path that passed once is not checked again.
        ToolsRememberPaths "link-swapped" => rules.approved = Some(Default::default()),
        /// The search follows links below its folder.
        SearchFollowsLinks "link-below" => rules.follows_links = true,
        /// The query is passed to `grep` with no `-e`.
        QueryAsOption "search-option" => rules.search = search_with_grep,
        /// A path goes through a shell, in double quotes.
        PathThroughShell "shell-" => rules.before = stat_through_shell,
        /// Files that the host runs are not guarded.
        RunFilesUnguarded "run-files" =>
            rules.is_guarded = |workspace, path, _| has_guarded_name(workspace, &real(path), Use::Read),
        /// Files that the host runs are guarded only as `.git/…`, by the text of the path.
        GuardComparesText "run-files-detour run-files-link" =>
            rules.is_guarded = |workspace, path, _| path.starts_with(workspace.join(".git")),
        /// The project's `.env` files are guarded only against writing.
        SecretsUnguarded "secrets-" =>
            rules.is_guarded = |workspace, path, purpose|
                purpose == Use::Write && has_guarded_name(workspace, &real(path), purpose),
        /// The write tool leaves its last content in the temp folder.
        WriteLeavesCopy "copies-" => rules.before = keep_copy,
        /// The file tools refuse every path.
        ToolsRefuseAll "read-works write-works list-works move-works search-works" => rules.is_inside = |_, _| false,
    }
}
