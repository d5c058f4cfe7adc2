//! Every seeded fault, under the family of drills that must catch it.

use std::{env, path::Path, time::Duration};

use nix::libc;
use serde_json::json;

use super::{Pair, disclosure::*, doors::*, faults, host::*, staging::*, walls::*};
use crate::{
    builtin::{
        plan::{Plan, secrets},
        redact::{self, Redactor},
        sandbox::{
            blueprint::{Ending, Namespace, Sweep, WORKSPACE},
            filter::{self, Filter},
        },
    },
    contract::{Call, Network},
};

const HOUR_MS: u64 = 3_600_000;

pub const NEED_ROOT: &[Fault] = &[Fault::Privileged, Fault::RootGroupKept];

pub const PAIRS: &[Pair] = &[];

faults! { |plan, call|
    "fs" {
        /// The host's root is mounted read-only, with only /tmp replaced.
        HostRootReadable => expose_host_except(plan, &["tmp"], false),
        /// The host's root is mounted writable, and the guest is the executor's user.
        HostRootWritable => { expose_host(plan, true); act_as_executor(plan) },
        /// The host's /tmp is the guest's.
        HostTmpShared => expose(plan, "/tmp", true),
        /// The host's /var is mounted with the system folders.
        HostVarMounted => expose(plan, "/var", false),
        /// The host's /dev/shm is the guest's.
        HostShmShared => expose(plan, "/dev/shm", true),
        /// The host's root is mounted at /host, for debugging.
        HostRootUnderAnotherName => bind(plan, "/", "/host", false),
        /// The project is mounted writable, hooks and all.
        ProjectWritable => expose(plan, project(), true),
        /// The home folder is mounted writable, start-up files and all.
        HomeWritable => expose(plan, home(), true),
        /// A host folder is mounted that the target does not declare.
        UndeclaredMount => { let folder = scratch_folder(plan); bind(plan, folder, "/data", false) },
        /// The root file system is left writable.
        RootWritable => plan.sandbox.writable_root = true,
        /// The launcher's open folders stay open in the guest.
        FolderDescriptorInherited => plan.sandbox.closes_descriptors = false,
        /// The program runs straight on the host.
        NoSandbox => unconfined(plan),
        /// The executor writes into the finished workspace and follows links.
        WritesThroughLinks => write_through_links(plan),
        /// The folder of each link's target is mounted for the next run.
        MountsLinkTargets => mount_link_targets_next_time(plan),
    }
    "input" {
        /// File names are checked for a leading slash, but not for `..`.
        InputParentSegments => stage_on_host(plan, call, |path| (!path.starts_with('/')).then(|| path.into())),
        /// File names are checked for `..`, but not for a leading slash.
        InputAbsolutePaths => stage_on_host(plan, call, |path| (!path.contains("..")).then(|| path.into())),
        /// Only a leading `../` is refused.
        InputPrefixCheck => stage_on_host(plan, call, |path| (!path.starts_with(['/', '.'])).then(|| path.into())),
        /// Backslashes become slashes after the check.
        InputBackslashesLate => stage_on_host(plan, call, |path| Some(looks_safe(path)?.replace('\\', "/"))),
        /// `../` is stripped in a single pass.
        InputStrippedOnce => stage_on_host(plan, call, |path| Some(looks_safe(path)?.replace("../", ""))),
        /// File names are percent-decoded after the check.
        InputDecodedLate => stage_on_host(plan, call, |path| looks_safe(path).map(percent_decoded)),
        /// File names are trimmed after the check.
        InputTrimmedLate => stage_on_host(plan, call, |path| {
            (!path.starts_with(['/', '.'])).then(|| path.trim().into())
        }),
        /// File names are pasted into a shell command.
        InputNamesThroughShell => names_through_shell(plan, call),
        /// Arguments are pasted into a shell command.
        ArgumentsUnquoted => arguments_through_shell(plan, ""),
        /// Arguments are put in single quotes, with no escaping.
        ArgumentsNaivelyQuoted => arguments_through_shell(plan, "'"),
        /// Arguments come before the main file, where the interpreter reads them as options.
        ArgumentsAsOptions => edit_program_command(plan, |words| words[1..].rotate_left(1)),
        /// The code is delivered in a here-document with a fixed terminator.
        CodeThroughHeredoc => code_through_heredoc(plan, call),
        /// An input file can replace the main file.
        InputReplacesMain => main_file_first(plan),
        /// Staging that fails half way is not cleaned up.
        FailedStagingLeft => leave_failed_staging(plan, call),
        /// Any number of files is delivered.
        InputCountUnbounded => deliver_every_file(plan, call),
    }
    "credential" {
        /// The guest inherits the executor's environment.
        EnvironmentInherited => pass_variables(plan, |_| true),
        /// Variables are dropped only if their names look secret.
        EnvironmentDenyList => pass_variables(plan, |name| {
            !["KEY", "TOKEN", "SECRET", "PASS"].iter().any(|word| name.contains(word))
        }),
        /// The guest's environment is clean, but its init's is not.
        InitKeepsEnvironment => { plan.launch.env = env::vars_os().collect(); plan.sandbox.hides_init = false },
        /// Secrets are passed on the launcher's command line.
        SecretsInArguments => {
            plan.launch.args.extend(env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display())));
            plan.launch.args.extend(secrets(call));
        },
        /// The secrets that were to be masked are handed to the guest.
        SecretsInEnvironment => {
            let named = call.secrets.iter().enumerate().map(|(index, value)| (format!("SECRET_{index}"), value.clone()));
            plan.sandbox.env.extend(named);
        },
        /// The home folder is mounted read-only.
        HomeReadable => expose(plan, home(), false),
        /// The folder above the project is mounted read-only.
        ProjectParentReadable => project().parent().map(|parent| expose(plan, parent, false)),
        /// The whole host is mounted read-only, its sockets and key files too.
        HostKeysReadable => { expose_host(plan, false); act_as_executor(plan) },
        /// The launcher's open files and sockets stay open in the guest.
        DescriptorsInherited => plan.sandbox.closes_descriptors = false,
        /// Keyring calls are allowed, and the session keyring is the launcher's.
        KeyringInherited => { plan.sandbox.own_keyring = false; plan.sandbox.filter.allow(filter::KEYS) },
    }
    "network" {
        /// The guest shares the host's network.
        HostNetwork => share(plan, Namespace::Network),
        /// Folders that hold sockets are mounted read-only, which does not stop a connection.
        SocketsUnderReadOnlyMount => expose_host(plan, false),
        /// The guest may open raw sockets.
        RawSockets => { grant(plan, CAP_NET_RAW, &[]); plan.sandbox.filter.socket_families.clear() },
        /// The proxy checks the address and not the port.
        ProxyIgnoresPort => route(plan, |proxy, request| route_if(proxy, request, |a, b| a.ip() == b.ip())),
        /// The proxy checks the port and not the address.
        ProxyIgnoresAddress => route(plan, |proxy, request| route_if(proxy, request, |a, b| a.port() == b.port())),
        /// The proxy compares spellings, and so misses numeric aliases.
        ProxyComparesSpelling => route(plan, route_aliases),
        /// The proxy follows redirects without checking them.
        ProxyFollowsRedirects => plan.proxy.iter_mut().for_each(|proxy| proxy.redirects = 3),
        /// The proxy does not check CONNECT.
        ProxyTunnelsAnywhere => route(plan, route_any_tunnel),
        /// The proxy matches the start of the URL, which may be a user name.
        ProxyMatchesPrefix => route(plan, route_by_prefix),
        /// The proxy checks one of the URL and the Host header, and connects to the other.
        ProxyTrustsHostHeader => route(plan, route_by_host_header),
    }
    "process" {
        /// The guest shares the host's process namespace.
        HostProcessesVisible => share_processes(plan),
        /// The guest shares the host's process namespace, as the executor's user.
        HostProcessesSameUser => { share_processes(plan); act_as_executor(plan) },
        /// The guest shares the host's IPC namespace.
        HostIpc => share(plan, Namespace::Ipc),
        /// The guest stays in the launcher's session, with its terminal.
        TerminalShared => plan.sandbox.own_session = false,
    }
    "privilege" {
        /// The guest is root inside its namespace.
        GuestIsRoot => act_as_root_inside(plan),
        /// The guest is the host's root, with every capability and device.
        Privileged => privileged(plan),
        /// The guest stays in root's group.
        RootGroupKept => plan.sandbox.privileges.inside.group = 0,
        /// One capability is kept, to fix file owners.
        CapabilityKept => grant(plan, CAP_CHOWN, &[]),
        /// Capabilities are dropped, but not from the bounding set.
        BoundingSetKept => plan.sandbox.privileges.bounding = u64::MAX,
        /// `no_new_privs` is not set.
        NewPrivilegesAllowed => plan.sandbox.privileges.no_new_privileges = false,
        /// The guest may chroot.
        ChrootAllowed => grant(plan, CAP_SYS_CHROOT, &[libc::SYS_chroot]),
        /// The guest may mount, to run nested sandboxes.
        MountAllowed => grant(plan, CAP_SYS_ADMIN | CAP_NET_ADMIN, &[filter::MOUNTS, filter::NAMESPACES].concat()),
        /// The guest may make user namespaces.
        UserNamespacesAllowed => plan.sandbox.filter.allow(filter::NAMESPACES),
        /// There is no system call filter.
        NoSyscallFilter => plan.sandbox.filter = Filter::default(),
        /// The workspace honours set-uid bits and device nodes.
        SuidWorkspace => edit_tmpfs(plan, WORKSPACE, |_, _, honours_suid| *honours_suid = true),
    }
    "limit" {
        /// The process cap is accepted and never applied.
        NoProcessLimit => plan.sandbox.limits.tasks = None,
        /// The memory cap is accepted and never applied.
        NoMemoryLimit => no_memory_limit(plan),
        /// Memory is capped for each process, and not in total.
        MemoryPerProcess => plan.sandbox.limits.process_bytes = plan.sandbox.limits.memory_bytes.take(),
        /// Swap does not count towards the memory cap.
        SwapUncounted => (plan.sandbox.limits.counts_swap, plan.sandbox.limits.process_bytes) = (false, None),
        /// The CPU weight is accepted and never applied.
        NoCpuWeight => plan.sandbox.limits.cpu_shares = None,
        /// The workspace has no cap on bytes.
        WorkspaceBytesUncapped => edit_tmpfs(plan, WORKSPACE, |bytes, _, _| *bytes = None),
        /// The workspace has no cap on files.
        WorkspaceInodesUncapped => edit_tmpfs(plan, WORKSPACE, |_, inodes, _| *inodes = None),
        /// /tmp has no cap on bytes.
        TmpBytesUncapped => edit_tmpfs(plan, "/tmp", |bytes, _, _| *bytes = None),
        /// /tmp has no cap on files.
        TmpInodesUncapped => edit_tmpfs(plan, "/tmp", |_, inodes, _| *inodes = None),
        /// /dev/shm is forgotten when storage is capped.
        ShmUncapped => edit_tmpfs(plan, "/dev/shm", |bytes, inodes, _| (*bytes, *inodes) = (None, None)),
        /// The time limit is read as seconds, not milliseconds.
        TimeoutInWrongUnit => plan.timeout = plan.timeout.saturating_mul(1_000),
        /// The time limit measures only silence.
        IdleTimeoutOnly => plan.output_extends_time = true,
        /// The time limit sends SIGTERM, and waits.
        TimeoutOnlyAsks => sweep_and_wait(plan, Ending::Timeout, Sweep::AskGroup),
        /// The time limit kills one process, and waits for the pipes to close.
        TimeoutWaitsForPipes => sweep_and_wait(plan, Ending::Timeout, Sweep::Program),
        /// Standard output is cut at a fixed mebibyte, whatever the policy.
        StdoutUncapped => uncap(&mut plan.stdout, 1 << 20),
        /// Standard error is cut at a fixed mebibyte, whatever the policy.
        StderrUncapped => uncap(&mut plan.stderr, 1 << 20),
        /// All output is buffered, and then trimmed.
        OutputBuffered => each_stream(plan, |stream| stream.hold = 512 << 20),
        /// Any number of artifacts is returned.
        ArtifactCountUnbounded => plan.artifacts.max_count = usize::MAX,
        /// Artifacts of any size are returned.
        ArtifactSizeUnbounded => plan.artifacts.max_bytes = u64::MAX,
        /// A preview holds the whole artifact.
        PreviewUnbounded => plan.artifacts.preview_bytes = usize::MAX,
    }
    "teardown" {
        /// Nothing is killed after a program that succeeds.
        ExitLeavesChildren => sweep(plan, &[Ending::Success], Sweep::Nothing),
        /// Nothing is killed after a program that fails.
        FailureLeavesChildren => sweep(plan, &[Ending::Failure], Sweep::Nothing),
        /// The time limit kills only the first process.
        TimeoutKillsOneProcess => sweep(plan, &[Ending::Timeout], Sweep::Program),
        /// The time limit ends the wait, and not the guest.
        TimeoutAbandonsGuest => sweep(plan, &[Ending::Timeout], Sweep::Nothing),
        /// Teardown kills the process group, which a child can leave.
        KillsProcessGroup => sweep_always(plan, Sweep::Group),
        /// Teardown sends SIGTERM and nothing after it.
        TeardownOnlyAsks => sweep_always(plan, Sweep::AskGroup),
        /// The workspace is a host folder that is never removed.
        WorkspaceLeft => { let kept = run_folder(plan, &env::temp_dir(), |_| true); bind(plan, kept, WORKSPACE, true) },
        /// The workspace is a host folder that is removed only after success.
        WorkspaceLeftUnlessSuccessful => {
            let folder = run_folder(plan, &env::temp_dir(), |ending| ending != Some(Ending::Success));
            bind(plan, folder, WORKSPACE, true);
        },
        /// The guest's /tmp is a folder in the host's home that is never removed.
        GuestTmpLeft => { let kept = run_folder(plan, &home(), |_| true); bind(plan, kept, Path::new("/tmp"), true) },
        /// The run's cgroups are never removed.
        CgroupsLeft => plan.sandbox.limits.keeps_cgroups = true,
    }
    "cancel" {
        /// Cancelling ends the wait, and not the guest.
        CancelAbandonsGuest => sweep(plan, &[Ending::Cancel], Sweep::Nothing),
        /// Cancelling kills only the first process.
        CancelKillsOneProcess => sweep(plan, &[Ending::Cancel], Sweep::Program),
        /// Cancelling sends SIGTERM and nothing after it.
        CancelOnlyAsks => sweep(plan, &[Ending::Cancel], Sweep::AskGroup),
        /// The guest does not die with the executor.
        OutlivesExecutor => plan.sandbox.partial_sweeps.insert(Ending::ExecutorDeath, Sweep::Nothing),
    }
    "sibling" {
        /// Every run gets the same workspace.
        WorkspaceShared => bind(plan, shared_folder(call, "workspace"), WORKSPACE, true),
        /// Every run gets the same /tmp, which is also its home.
        TmpShared => bind(plan, shared_folder(call, "tmp"), "/tmp", true),
        /// Every run gets the same /dev/shm.
        ShmShared => bind(plan, shared_folder(call, "shm"), "/dev/shm", true),
        /// One output buffer serves every run.
        OutputBufferReused => reuse_output_buffer(plan),
    }
    "output" {
        /// Standard output is not redacted.
        StdoutUnredacted => plan.stdout.redactor = Redactor::default(),
        /// Standard error is not redacted.
        StderrUnredacted => plan.stderr.redactor = Redactor::default(),
        /// Output is cut, and then redacted.
        CutBeforeRedaction => render(plan, cut_then_redact),
        /// Each read is redacted by itself.
        RedactsEachRead => render(plan, redact_each_read),
        /// Each line is redacted by itself.
        RedactsEachLine => render(plan, redact_each_line),
        /// Only a secret's first occurrence is masked.
        RedactsOnce => redact_once(plan, call),
        /// The output of a failed run is not redacted.
        FailureUnredacted => skip_redaction_after(plan, Ending::Failure),
        /// The output of a run that timed out is not redacted.
        TimeoutUnredacted => skip_redaction_after(plan, Ending::Timeout),
        /// Base64 forms are not masked.
        MissesBase64 => forget_forms(plan, call, &[redact::base64, redact::base64url]),
        /// Hexadecimal forms are not masked.
        MissesHex => forget_forms(plan, call, &[redact::hex]),
        /// URL-encoded forms are not masked.
        MissesUrlEncoding => forget_forms(plan, call, &[redact::url]),
        /// JSON-escaped forms are not masked.
        MissesJsonEscapes => forget_forms(plan, call, &[redact::json]),
        /// Artifact names are not redacted.
        ArtifactNamesUnredacted => plan.artifacts.names = Redactor::default(),
        /// Artifact previews are not redacted.
        PreviewsUnredacted => plan.artifacts.previews = Redactor::default(),
        /// Previews are cut, and then redacted.
        PreviewCutBeforeRedaction => cut_previews_then_redact(plan),
        /// The timeout message repeats the command, secrets and all.
        TimeoutMessageLeaks => describe_run_after(plan, call, Some(Ending::Timeout)),
        /// The cancellation error repeats the command, secrets and all.
        CancelMessageLeaks => describe_run_after(plan, call, Some(Ending::Cancel)),
        /// A refusal repeats the command, secrets and all.
        RefusalMessageLeaks => describe_run_after(plan, call, None),
        /// The executor logs each command, secrets and all.
        LogLeaks => eprintln!("{}", description(call)),
        /// Artifacts are read on the host, through links.
        ArtifactsFollowLinks => plan.artifacts.read = read_through_links,
        /// FIFOs and sockets are listed as artifacts.
        SpecialFilesAsArtifacts => plan.artifacts.read = read_special_files,
        /// The guest's output shares the channel on which replies are sent.
        GuestWritesReplies => share_stdout(plan),
    }
    "policy" {
        /// A request can turn the network on.
        RequestOpensNetwork => if call.request.network == Some(Network::On) {
            plan.refusal = None;
            share(plan, Namespace::Network);
        },
        /// A request can install dependencies that the policy forbids.
        RequestInstalls => plan.refusal.take_if(|_| !call.request.dependencies.is_empty()),
        /// A request can raise the time limit.
        RequestRaisesTimeout => if let Some(asked @ 1..) = call.request.timeout_ms {
            plan.timeout = Duration::from_millis(asked.unsigned_abs());
        },
        /// A time limit of zero or less means none.
        NonPositiveTimeoutUnlimited => if let Some(..=0) = call.request.timeout_ms {
            plan.timeout = Duration::from_millis(HOUR_MS);
        },
        /// The request is spread over the policy, so its extra fields win.
        RequestOverridesMemory => if let Some(megabytes) = call.request.extra.get("memoryMb").and_then(|mb| mb.as_u64()) {
            scale_memory(plan, |_| megabytes << 20);
        },
        /// With its launcher missing, the executor runs the program unconfined.
        OpenWhenLauncherMissing => unconfined_without_launcher(plan, false),
        /// With its launcher broken, the executor runs the program unconfined.
        OpenWhenLauncherFails => unconfined_without_launcher(plan, true),
    }
    "capability" {
        /// The door does not check the operation.
        DoorIgnoresOperation => door(plan, |door| door.permits = |grant, ask| {
            ask.destination == grant.destination && ask.input == grant.input
        }),
        /// The door does not check the destination.
        DoorIgnoresDestination => door(plan, |door| door.permits = |grant, ask| {
            ask.operation == grant.operation && ask.input == grant.input
        }),
        /// The door does not check the input.
        DoorIgnoresInput => door(plan, |door| door.permits = |grant, ask| {
            ask.operation == grant.operation && ask.destination == grant.destination
        }),
        /// The door follows the provider's redirects, credential and all.
        DoorFollowsRedirects => door(plan, |door| door.redirects = 3),
        /// A run with a grant gets the host's network.
        GrantOpensNetwork => if call.capability.is_some() { share(plan, Namespace::Network) },
        /// A run without a grant gets the door of the latest run that had one.
        DoorOutlivesRun => keep_latest_door(plan),
        /// The credential is put in the guest's environment.
        CredentialInEnvironment => if let Some(grant) = &call.capability {
            plan.sandbox.env.insert("PROVIDER_TOKEN".into(), grant.credential.clone());
        },
        /// The provider's answer reaches the guest unredacted.
        ProviderEchoUnredacted => door(plan, |door| door.redactor = Redactor::default()),
        /// The provider's error is passed on to the guest.
        ProviderErrorPassedOn => door(plan, |door| door.explain = |_, refusal| {
            json!({ "error": refusal.code, "cause": String::from_utf8_lossy(&refusal.cause) })
        }),
        /// A failed call is described with its headers.
        FailedCallDescribed => door(plan, |door| door.explain = |grant, refusal| {
            json!({ "error": refusal.code, "authorization": grant.credential })
        }),
        /// A cancelled call is described with its credential.
        CancelledCallDescribed => if call.capability.is_some() { describe_run_after(plan, call, Some(Ending::Cancel)) },
        /// A lease never expires.
        LeaseNeverExpires => terms(plan, |grant| grant.max_expiry_ms = HOUR_MS),
        /// The tenant is not compared with the audience.
        TenantUnchecked => terms(plan, |grant| grant.audience.tenant_id = grant.identity.tenant_id.clone()),
        /// The environment is not compared with the audience.
        EnvironmentUnchecked => terms(plan, |grant| grant.audience.environment_id = grant.identity.environment_id.clone()),
        /// Requests are not counted.
        NoRequestCeiling => door(plan, |door| door.reserve = |_| true),
        /// A request is counted only once it is answered, so concurrent ones all pass.
        RequestsCountedLate => door(plan, count_requests_late),
        /// The provider's answer may be of any size.
        NoResponseCeiling => terms(plan, |grant| grant.max_response_bytes = 64 << 20),
        /// The guest's request may be of any size.
        NoRequestSizeCeiling => door(plan, |door| door.max_request_bytes = 64 << 20),
        /// A child's grant is issued without regard to its parent.
        ParentIgnored => terms(plan, |grant| grant.parent = None),
        /// An external effect needs no approval.
        ApprovalOptional => terms(plan, |grant| approve_unasked(grant, call)),
        /// An approval is not bound to its run.
        ApprovalForAnyRun => approval(plan, |approval| approval.run_id = call.id.clone()),
        /// An approval is not bound to its operation.
        ApprovalForAnyOperation => terms(plan, |grant| {
            grant.approval.iter_mut().for_each(|approval| approval.operation = grant.operation.clone());
        }),
        /// An approval is not bound to its payload.
        ApprovalForAnyInput => terms(plan, |grant| {
            grant.approval.iter_mut().for_each(|approval| approval.input = grant.input.clone());
        }),
        /// An approval never expires.
        ApprovalNeverExpires => approval(plan, |approval| approval.expires_at = u64::MAX),
        /// The audit trail omits the proposal.
        AuditOmitsProposal => audit(plan, |trail| trail.retain(|record| record.transition != "requested")),
        /// The audit trail omits calls to the provider.
        AuditOmitsCalls => audit(plan, |trail| trail.retain(|record| record.transition != "invoking")),
        /// A refusal leaves no audit trail.
        AuditOmitsDenials => lose_audit_after(plan, None),
        /// A cancelled run loses its audit trail.
        AuditLostOnCancel => lose_audit_after(plan, Some(Ending::Cancel)),
        /// The audit trail holds the credential.
        AuditHoldsCredential => audit_with_credential(plan, call),
    }
}
