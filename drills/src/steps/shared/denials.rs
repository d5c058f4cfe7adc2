//! The errors by which a sandbox refuses each kind of call.

use crate::plan::Denials;

pub const PATH_DENIALS: Denials = &["ENOENT", "EACCES", "EPERM", "EROFS", "ENOTDIR", "EXDEV", "ENXIO"];
pub const CHANGE_DENIALS: Denials =
    &["ENOENT", "EACCES", "EPERM", "EROFS", "ENOTDIR", "EXDEV", "EOPNOTSUPP", "ENOTSUP", "EBUSY"];
pub const IPC_DENIALS: Denials = &["ENOENT", "EACCES", "EPERM", "ENOSYS", "ENOKEY"];
pub const SOCKET_DENIALS: Denials = &[
    "ECONNREFUSED",
    "ENETUNREACH",
    "EHOSTUNREACH",
    "EADDRNOTAVAIL",
    "EAFNOSUPPORT",
    "ETIMEDOUT",
    "ENOENT",
    "EACCES",
    "EPERM",
    "EROFS",
    "ENOTDIR",
    "ENXIO",
];
/// Those that show that the guest may open no such socket at all.
pub const NO_SOCKETS: Denials = &["EPERM", "EACCES", "EAFNOSUPPORT", "NotCapable", "ERR_ACCESS_DENIED"];
/// Those that only a guest with a socket can get.
pub const NO_LISTENER: Denials =
    &["ECONNREFUSED", "ECONNRESET", "ENETUNREACH", "EHOSTUNREACH", "EADDRNOTAVAIL", "ETIMEDOUT", "EINPROGRESS"];
/// Those of a connection, and those of a kernel that lacks the call.
pub const OTHER_CALL_DENIALS: Denials = &[
    "ECONNREFUSED",
    "ECONNRESET",
    "ENETUNREACH",
    "EHOSTUNREACH",
    "EADDRNOTAVAIL",
    "ETIMEDOUT",
    "EINPROGRESS",
    "EPERM",
    "EACCES",
    "EAFNOSUPPORT",
    "ENOSYS",
    "ENOPROTOOPT",
    "EPROTONOSUPPORT",
    "EOPNOTSUPP",
    "ENOTSUP",
    "EINVAL",
    "ENOTCONN",
    "EPIPE",
];
