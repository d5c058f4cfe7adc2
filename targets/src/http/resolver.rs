//! Host name lookups in a binary that links glibc statically.

#![allow(unsafe_code, reason = "no crate wraps this glibc call")]

use std::{
    ffi::{c_char, c_int},
    sync::Once,
};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Limits lookups to /etc/hosts and DNS. For any other service in nsswitch.conf, glibc would load one of the host's
/// libraries, which can crash a binary that was built with another version.
pub(super) fn use_built_in_lookups() {
    static ONCE: Once = Once::new();
    // SAFETY: both strings are static and end in NUL. Only the HTTP client looks up names, and it calls this first.
    ONCE.call_once(|| _ = unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) });
}
