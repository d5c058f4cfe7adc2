//! The HTTP that the proxy and the door share. It reaches only this machine, and never asks a resolver.

use std::{
    convert::Infallible,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Request, Response, StatusCode, Uri,
    body::{Bytes, Incoming},
    header,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use nix::ifaddrs::getifaddrs;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

/// Bounds the descriptors and memory that one guest can cost the executor.
const MAX_CONNECTIONS: usize = 64;
const MAX_RELAYED_BYTES: usize = 1 << 20;

pub type Whole = Response<Full<Bytes>>;

pub fn respond(status: StatusCode, body: impl Into<Bytes>) -> Whole {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response
}

/// Runs `attend` on each connection. Dropping the future ends them all.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(listener: TcpListener, attend: impl Fn(TcpStream) -> F) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        connections.spawn(attend(stream));
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
    }
}

/// Answers the requests of one connection.
pub async fn answer<S, F>(stream: TcpStream, state: Arc<S>, handle: fn(Arc<S>, Request<Incoming>) -> F)
where
    F: Future<Output = Whole>,
{
    let service = service_fn(|request| {
        let response = handle(Arc::clone(&state), request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    let _ = builder.half_close(true).serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

/// The address in a URL, provided that it is written as a plain numeric one.
pub fn address(uri: &Uri) -> Option<SocketAddr> {
    let authority = uri.authority()?.as_str();
    authority.parse().or_else(|_| format!("{authority}:80").parse()).ok()
}

pub async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    if is_own(address.ip().to_canonical()) {
        TcpStream::connect(address).await
    } else {
        Err(io::Error::other("the built-in executor connects only to this machine"))
    }
}

fn is_own(ip: IpAddr) -> bool {
    ip.is_loopback()
        || getifaddrs().into_iter().flatten().filter_map(|interface| interface.address).any(|own| {
            own.as_sockaddr_in().is_some_and(|own| own.ip() == ip)
                || own.as_sockaddr_in6().is_some_and(|own| own.ip() == ip)
        })
}

pub fn bad_gateway() -> Whole {
    respond(StatusCode::BAD_GATEWAY, "the endpoint gave no usable answer\n")
}

/// Relays a guest's request.
pub async fn pass_on(to: SocketAddr, request: Request<Incoming>, redirects: u8) -> Whole {
    let (head, body) = request.into_parts();
    let Ok(body) = read_body(body, MAX_RELAYED_BYTES).await else { return bad_gateway() };
    let fetched = fetch(to, Request::from_parts(head, Full::new(body)), redirects, MAX_RELAYED_BYTES).await;
    let Ok(mut response) = fetched else { return bad_gateway() };
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    response.map(Full::new)
}

#[derive(Debug, PartialEq)]
pub enum FetchError {
    Failed,
    TooLarge,
}

/// Sends `request` to `to`, follows at most `redirects` redirects, and reads a body of at most `limit` bytes.
pub async fn fetch(
    mut to: SocketAddr,
    mut request: Request<Full<Bytes>>,
    mut redirects: u8,
    limit: usize,
) -> Result<Response<Bytes>, FetchError> {
    loop {
        let response = exchange(to, request.clone(), limit).await?;
        let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
        let next = location.and_then(|location| Uri::try_from(location.as_bytes()).ok());
        let Some(next) = next.filter(|_| redirects > 0) else { return Ok(response) };
        to = address(&next).ok_or(FetchError::Failed)?;
        *request.uri_mut() = next;
        redirects -= 1;
    }
}

async fn exchange(
    to: SocketAddr,
    mut request: Request<Full<Bytes>>,
    limit: usize,
) -> Result<Response<Bytes>, FetchError> {
    *request.uri_mut() = request.uri().path_and_query().cloned().map_or_default(Uri::from);
    request.headers_mut().insert(header::HOST, to.to_string().try_into().expect("an address is a valid header"));
    let stream = TokioIo::new(connect(to).await.map_err(|_| FetchError::Failed)?);
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(stream).await.map_err(|_| FetchError::Failed)?;
    let mut driver = JoinSet::new();
    driver.spawn(connection);
    let (head, body) = sender.send_request(request).await.map_err(|_| FetchError::Failed)?.into_parts();
    Ok(Response::from_parts(head, read_body(body, limit).await?))
}

pub async fn read_body(body: Incoming, limit: usize) -> Result<Bytes, FetchError> {
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<http_body_util::LengthLimitError>() => Err(FetchError::TooLarge),
        Err(_) => Err(FetchError::Failed),
    }
}
