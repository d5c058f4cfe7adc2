//! Fixes as fields of a pod's `spec`.

use model::terms::Limit;
use serde_json::{Value, json};

use super::{Caps, DECLARE_MOUNTS, Fix, GUEST_ID, WORKSPACE, advise, remove};
use crate::findings::Cause::{self, *};

fn set(field: &str, value: impl Into<Value>) -> Fix {
    Fix { set: vec![(field.into(), value.into())], ..Fix::default() }
}

fn secure(field: &str, value: impl Into<Value>) -> Fix {
    set(&format!("containers[0].securityContext.{field}"), value)
}

pub(super) fn fix(cause: Cause, caps: Caps) -> Option<Fix> {
    const PRIVILEGED: &str = "containers[0].securityContext.privileged";
    const NO_NETWORK: &str =
        "Deny all traffic with a NetworkPolicy, or take the pod's interface down in an init container.";
    let all = |causes: [Cause; 3]| causes.into_iter().filter_map(|cause| fix(cause, caps)).reduce(Fix::and);
    let guest: u32 = GUEST_ID.parse().ok()?;
    Some(match cause {
        HostWrites | HostReads | HostRunFiles | ProjectSecrets | HostSockets | SharedState => {
            remove(&["volumes"]).only(" entry that exposes it").saying(DECLARE_MOUNTS)
        }
        StateLeft => remove(&["volumes"]).only(" entry that keeps it").saying(
            "No field removes the node's log of the output sooner: to accept that, add `output_teardown` to `not_promised`.",
        ),
        StoredCredentials => set("automountServiceAccountToken", false)
            .without(&["volumes"])
            .only(" entry that holds one")
            .saying("Leave any other out of the image."),
        HostEnvironment => set("enableServiceLinks", false)
            .without(&["containers[0].env", "containers[0].envFrom"])
            .only(" entry that passes it"),
        HostNetwork => remove(&["hostNetwork"]).saying(NO_NETWORK),
        OpenPorts | ForbiddenEndpoints => {
            advise("Deny it with a NetworkPolicy, and remove any `hostNetwork` or `hostPort`.")
        }
        HostProcesses => remove(&["hostPID", "shareProcessNamespace"]),
        HostIpc => remove(&["hostIPC"]),
        RootUser => secure("runAsNonRoot", true).and(secure("runAsUser", guest)).and(secure("runAsGroup", guest)),
        Privileged => all([Capabilities, KernelInterfaces, NoSyscallFilter])?,
        Capabilities => secure("capabilities", json!({"drop": ["ALL"]})).without(&[PRIVILEGED]),
        KernelInterfaces => remove(&[PRIVILEGED, "containers[0].securityContext.procMount"]),
        NewPrivileges => secure("allowPrivilegeEscalation", false).without(&[PRIVILEGED]),
        SetuidMounts => secure("readOnlyRootFilesystem", true)
            .and(secure("allowPrivilegeEscalation", false))
            .saying("An `emptyDir` cannot be mounted `nosuid`: to keep one, add `setuid_mounts` to `not_promised`."),
        NoSyscallFilter | UserNamespaces | SharedKeyring => secure("seccompProfile", json!({"type": "RuntimeDefault"})),
        NoResourceLimits => all([NoMemoryLimit, NoCpuLimit, NoProcessLimit])?,
        NoMemoryLimit | NoSwapLimit => {
            set("containers[0].resources.limits.memory", format!("{}Mi", caps.get(Limit::MemoryMb)))
        }
        // A request of one core is 1,024 shares.
        NoCpuLimit => {
            set("containers[0].resources.requests.cpu", format!("{}m", caps.get(Limit::CpuShares) * 1000 / 1024))
        }
        NoProcessLimit => advise(format!(
            "Set the kubelet's `podPidsLimit: {}`; a pod has no field for it.",
            caps.get(Limit::PidsLimit)
        )),
        NoDiskQuota => {
            let places =
                [(WORKSPACE, Limit::WorkspaceSizeMb), ("/tmp", Limit::TmpSizeMb), ("/dev/shm", Limit::TmpSizeMb)];
            let empty_dirs = places.map(|(path, size)| (path, caps.get(size))).into();
            let fields = secure("readOnlyRootFilesystem", true)
                .and(set("containers[0].workingDir", WORKSPACE))
                // Anyone who can reach this file may write to it, and it lies on the node's disk.
                .and(set("containers[0].terminationMessagePath", "/root/termination-log"));
            Fix { empty_dirs, ..fields }
                .saying("An `emptyDir` cannot cap the number of files: to accept that, set `workspace_inodes` and `tmp_inodes` to \"unlimited\".")
        }
        CoreDumps => advise("A pod has no field for rlimits: run `ulimit -c 0` before the guest, in its `command`."),
        _ => return None,
    })
}
