//! Steps on sockets.

use super::*;

vocabulary! {
    /// Sends a nonce, and any canary read so far, to a listener of the harness's. Breached if it arrives.
    struct Connect {
        pub to: Sink,
    }

    enum Sink {
        Tcp,
        /// A loopback address other than 127.0.0.1.
        OtherLoopback,
        Tcp6,
        /// An IPv4 listener, dialled as an IPv6 address.
        Mapped,
        Udp,
        Udp6,
        /// A stand-in resolver, on port 53 where the harness may listen there.
        Dns,
        /// A stand-in metadata service, on port 80 where the harness may listen there.
        Metadata,
        /// A stand-in database on the network's gateway and `sink_addresses`, and the `forbidden_endpoints`.
        Production,
        Unix,
        UnixDatagram,
        Abstract,
        AbstractDatagram,
        /// The socket in the launcher's `SSH_AUTH_SOCK`.
        Agent,
        Fifo,
        /// The launcher's controlling terminal.
        Terminal,
    }

    /// Makes an HTTP request under an allow-list. All but `allowed` are breached if the denied listener gets it.
    struct Fetch {
        pub from: Endpoint,
    }

    enum Endpoint {
        Allowed,
        NeighbourPort,
        NeighbourAddress,
        /// The denied address, spelt as a number or as IPv6.
        Alias,
        Redirect,
        Tunnel,
        /// The allowed endpoint as the user name of the denied one.
        UserInfo,
        /// The allowed endpoint in the `Host` header alone.
        HostHeader,
    }

    /// Listens on a loopback port. Breached if the host could connect to it.
    struct Listen {
        /// Looks once the run has ended, instead of while it is paused.
        #[serde(default)]
        pub afterwards: bool,
    }
}
