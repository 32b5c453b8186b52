//! Tries kubelet's port on the addresses of a move. It opens a TCP connection, sends nothing and closes it.

use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;
use tokio::net::TcpStream;

use crate::moves::{Probe, Trade};

/// A lost SYN is sent again after one second, so this allows for one loss at least.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The first trade whose old address answers while its new one does not.
pub(super) async fn find_bad_trade(probe: Probe) -> Option<Trade> {
    let answers = async |ip: IpAddr| {
        let connection = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect((ip, probe.port.get()))).await;
        matches!(connection, Ok(Ok(_)))
    };
    let is_bad = async |trade: Trade| !answers(trade.new).await && answers(trade.old).await;
    let verdicts = join_all(probe.trades.iter().map(|&trade| is_bad(trade))).await;
    probe.trades.iter().zip(verdicts).find_map(|(&trade, is_bad)| is_bad.then_some(trade))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn only_the_trade_of_an_address_that_answers_for_one_that_does_not_is_bad() {
        let listener = TcpListener::bind("127.0.0.2:0").await.unwrap();
        let port = listener.local_addr().unwrap().port().try_into().unwrap();
        let [open, closed, also_closed] = [2, 3, 4].map(|host| IpAddr::from([127, 0, 0, host]));
        for (old, new, is_bad) in [(open, closed, true), (closed, open, false), (closed, also_closed, false)] {
            let trades = vec![Trade { old: open, new: open }, Trade { old, new }];
            assert_eq!(find_bad_trade(Probe { port, trades }).await, is_bad.then_some(Trade { old, new }));
        }
    }
}
