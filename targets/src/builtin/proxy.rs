//! The guest's only way to `allowed_endpoints`: an HTTP proxy on its own loopback, served from outside.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use http_body_util::Full;
use hyper::{Method, Request, StatusCode, body::Incoming, header, http::request::Parts, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use super::http::{self, Whole, respond};

const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Proxy {
    pub allowed: Vec<SocketAddr>,
    /// Where a request may go.
    pub route: fn(&Proxy, &Parts) -> Option<SocketAddr>,
    pub redirects: u8,
}

struct Connection {
    proxy: Proxy,
    tunnel: Mutex<Option<(OnUpgrade, TcpStream)>>,
}

impl Proxy {
    pub fn new(allowed: Vec<SocketAddr>) -> Self {
        Self { allowed, route: Self::listed_address, redirects: 0 }
    }

    /// The address that is checked is the very one that is connected to.
    pub fn listed_address(&self, request: &Parts) -> Option<SocketAddr> {
        http::address(&request.uri).filter(|address| self.allowed.contains(address))
    }

    pub async fn serve(self, listener: TcpListener) {
        http::accept(listener, |stream| attend(self.clone(), stream)).await;
    }
}

async fn attend(proxy: Proxy, stream: TcpStream) {
    let connection = Arc::new(Connection { proxy, tunnel: Mutex::default() });
    http::answer(stream, Arc::clone(&connection), relay).await;
    let tunnel = connection.tunnel.lock().expect("no holder of the tunnel panics").take();
    if let Some((guest, mut upstream)) = tunnel
        && let Ok(guest) = guest.await
    {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(guest), &mut upstream).await;
    }
}

async fn relay(connection: Arc<Connection>, mut request: Request<Incoming>) -> Whole {
    let Connection { proxy, tunnel } = &*connection;
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, body) = request.into_parts();
    let Some(address) = (proxy.route)(proxy, &head) else {
        return respond(StatusCode::FORBIDDEN, "not an allowed endpoint\n");
    };
    let relayed = async {
        if head.method == Method::CONNECT {
            let upstream = http::connect(address).await.ok()?;
            *tunnel.lock().expect("no holder of the tunnel panics") = Some((upgrade, upstream));
            return Some(Whole::default());
        }
        let request = Request::from_parts(head, Full::new(http::read_body(body, MAX_BODY_BYTES).await.ok()?));
        let mut response = http::fetch(address, request, proxy.redirects, MAX_BODY_BYTES).await.ok()?;
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        Some(response.map(Full::new))
    };
    relayed.await.unwrap_or_else(|| respond(StatusCode::BAD_GATEWAY, "the endpoint gave no usable answer\n"))
}
