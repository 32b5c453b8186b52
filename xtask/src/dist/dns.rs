//! A name server that knows one zone, in which every name is 127.0.0.1.

use tokio::net::UdpSocket;

const HEADER_LENGTH: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
const NO_SUCH_NAME: u8 = 3;
/// The name at offset 12, type A, class IN, 60 seconds, and four bytes of address.
const LOOPBACK_RECORD: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1];

/// Runs until the socket fails.
pub async fn serve(socket: UdpSocket, zone: &str) -> std::io::Result<()> {
    let mut query = [0; 512];
    loop {
        let (length, client) = socket.recv_from(&mut query).await?;
        if let Some(reply) = answer(&query[..length], zone) {
            socket.send_to(&reply, client).await?;
        }
    }
}

fn answer(query: &[u8], zone: &str) -> Option<Vec<u8>> {
    let (mut labels, mut at) = (Vec::new(), HEADER_LENGTH);
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(str::from_utf8(query.get(at + 1..=at + length)?).ok()?);
        at += length + 1;
    }
    let question = query.get(HEADER_LENGTH..at + 5)?;
    let known = labels.join(".").ends_with(zone);
    let has_record = known && query[at + 1..at + 3] == TYPE_A;
    let code = if known { 0 } else { NO_SUCH_NAME };
    let header = [query[0], query[1], 0x85, 0x80 | code, 0, 1, 0, has_record.into(), 0, 0, 0, 0];
    Some([&header[..], question, if has_record { &LOOPBACK_RECORD } else { &[] }].concat())
}
