use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn frame(channel: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap();
    [&channel.to_be_bytes(), &length.to_be_bytes(), payload].concat()
}

/// Reads `bytes` to their end through a pipe that holds `capacity` bytes at a time.
fn receive_all(bytes: &[u8], capacity: usize, read_limit: usize) -> (Vec<Message>, Error) {
    let (mut writer, reader) = tokio::io::duplex(capacity);
    let write = async move { drop(writer.write_all(bytes).await) };
    let read = async move {
        let mut transport = Transport::new(reader, read_limit);
        let mut messages = Vec::new();
        loop {
            match transport.receive().await {
                Ok(message) => messages.push(message),
                Err(error) => return (messages, error),
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime.block_on(async { tokio::join!(write, read).1 })
}

#[test]
fn a_message_delivered_byte_by_byte_in_one_byte_frames_is_whole() {
    let wire = [0, 0, 0, 2, 0, 0, 0, 7, 1, 0, b'h', b'i'];
    let message = Message {
        channel: Channel::Runtime,
        stream: 7,
        kind: REQUEST,
        body: "hi".into(),
    };
    assert_eq!(frames(&message).unwrap(), frame(2, &wire));

    let with_noise = |byte: &u8| {
        [
            frame(2, &[*byte]),
            frame(9, b"unknown channel"),
            frame(1, &[]),
        ]
        .concat()
    };
    let bytes: Vec<u8> = wire.iter().flat_map(with_noise).collect();
    let (messages, end) = receive_all(&bytes, 1, PLUGIN_READ_LIMIT);
    assert_eq!(messages, [message]);
    assert!(matches!(end, Error::Closed), "{end}");
}

#[test]
fn oversized_frames_and_messages_are_refused_from_their_headers() {
    for (bytes, limit, expected) in [
        (
            b"GET / HTTP/1.1\r\n".to_vec(),
            PLUGIN_READ_LIMIT,
            "a frame of 790644820 bytes",
        ),
        (
            frame(1, &[0; 4097]),
            RUNTIME_READ_LIMIT,
            "a frame of 4097 bytes",
        ),
        (
            frame(1, &[0, 0x40, 0, 1, 0, 0, 0, 1, 1, 0]),
            PLUGIN_READ_LIMIT,
            "a message of 4194305 bytes",
        ),
    ] {
        let (_, end) = receive_all(&bytes, 64, limit);
        assert!(end.to_string().contains(expected), "{end}");
    }
}

#[test]
fn the_largest_message_may_come_in_one_frame() {
    let mut wire = vec![0, 0x40, 0, 0, 0, 0, 0, 1, 1, 0];
    wire.resize(PLUGIN_READ_LIMIT, 7);
    let (messages, _) = receive_all(&frame(1, &wire), 1 << 16, PLUGIN_READ_LIMIT);
    assert_eq!(messages[0].body, wire[10..]);
}

fn messages() -> impl Strategy<Value = Vec<Message>> {
    let channel = prop_oneof![Just(Channel::Plugin), Just(Channel::Runtime)];
    let length = prop_oneof![0..20_usize, 4070..4100_usize, 0..20_000_usize];
    let message =
        (channel, any::<u32>(), any::<u8>(), length).prop_map(|(channel, stream, kind, length)| {
            let body = (0..=250).cycle().skip(kind.into()).take(length).collect();
            Message {
                channel,
                stream,
                kind,
                body,
            }
        });
    vec(message, 0..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_we_write_fits_a_runtime_and_reads_back(sent in messages(), capacity in 16..9000_usize) {
        let bytes: Vec<u8> = sent.iter().flat_map(|message| frames(message).unwrap()).collect();
        prop_assert_eq!(receive_all(&bytes, capacity, 4096 - 8).0, sent);
    }

    #[test]
    fn channels_may_be_cut_and_interleaved_anywhere(sent in messages(), cuts in vec(1..6000_usize, 1..8)) {
        let mut streams = [Vec::new(), Vec::new()];
        for message in &sent {
            let stream = &mut streams[message.channel as usize - 1];
            stream.extend(u32::try_from(message.body.len()).unwrap().to_be_bytes());
            stream.extend(message.stream.to_be_bytes());
            stream.extend([message.kind, 0]);
            stream.extend(&message.body);
        }
        let (mut bytes, mut cuts) = (Vec::new(), cuts.into_iter().cycle());
        while streams.iter().any(|stream| !stream.is_empty()) {
            for (id, stream) in (1..).zip(&mut streams) {
                let cut = cuts.next().unwrap().min(stream.len());
                bytes.extend(frame(id, stream.drain(..cut).as_slice()));
            }
        }
        let (mut received, mut sent) = (receive_all(&bytes, 4096, PLUGIN_READ_LIMIT).0, sent);
        received.sort_by_key(|message| message.channel as u32);
        sent.sort_by_key(|message| message.channel as u32);
        prop_assert_eq!(received, sent);
    }
}
