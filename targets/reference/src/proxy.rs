//! The guest's only way to `allowed_endpoints`: an HTTP proxy on its own loopback, served from outside.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use hyper::{Method, Request, StatusCode, body::Incoming, http::request::Parts, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use super::http::{self, Whole, respond};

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
    if head.method != Method::CONNECT {
        return http::pass_on(address, Request::from_parts(head, body), proxy.redirects).await;
    }
    let Ok(upstream) = http::connect(address).await else { return http::bad_gateway() };
    *tunnel.lock().expect("no holder of the tunnel panics") = Some((upgrade, upstream));
    Whole::default()
}
