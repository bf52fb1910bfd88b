//! Every write to every key, as it happens.

use futures::{StreamExt, stream};
use http::uri::PathAndQuery;
use prost::Message;
use prost::bytes::Bytes;
use tonic::metadata::MetadataValue;
use tonic_prost::ProstCodec;

use super::{Client, LARGEST_MESSAGE};
use crate::connection::Effect;
use crate::proto::Header;
use crate::{Error, ErrorKind, Event};

#[derive(Clone, Message)]
struct Create {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    end: Vec<u8>,
    #[prost(int64, tag = "3")]
    start_revision: i64,
    #[prost(bool, tag = "8")]
    fragment: bool,
}

#[derive(Clone, Message)]
struct Request {
    #[prost(message, required, tag = "1")]
    create: Create,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Response {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(bool, tag = "4")]
    canceled: bool,
    #[prost(int64, tag = "5")]
    compact_revision: i64,
    #[prost(string, tag = "6")]
    cancel_reason: String,
    #[prost(bool, tag = "7")]
    fragment: bool,
    /// They stay encoded, as one revision may delete a million keys.
    #[prost(bytes = "bytes", repeated, tag = "11")]
    events: Vec<Bytes>,
}

pub struct Watch {
    stream: tonic::Streaming<Response>,
    cluster_id: u64,
    /// The revision of the last event that has come.
    reached: i64,
    /// The start of a revision whose rest has yet to come.
    held: Vec<Bytes>,
}

impl Client {
    /// Of the revisions after `revision`, if the member is of that cluster. `fragment` lifts the
    /// limit on a message's size, and costs the member time that grows with the square of its events.
    pub async fn watch(
        &self,
        cluster_id: u64,
        revision: i64,
        fragment: bool,
    ) -> Result<Watch, Error> {
        let start = self.as_root(Effect::Reads, |grpc, mut metadata| async move {
            // A member that is cut off then ends the watch, and does not just fall silent.
            metadata.insert("hasleader", MetadataValue::from_static("true"));
            let create =
                Create { key: vec![0], end: vec![0], start_revision: revision + 1, fragment };
            let requests = stream::iter([Request { create }]).chain(stream::pending());
            let request = tonic::Request::from_parts(metadata, Default::default(), requests);
            let path = PathAndQuery::from_static("/etcdserverpb.Watch/Watch");
            let mut grpc = grpc.max_decoding_message_size(LARGEST_MESSAGE);
            grpc.streaming(request, path, ProstCodec::<Request, Response>::default()).await
        });
        // This also gets a token, if one is needed. A watch is denied in a way that asks for none.
        self.require_revision(revision).await?;
        let stream = self.in_time(start).await?.into_inner();
        Ok(Watch { stream, cluster_id, reached: revision, held: Vec::new() })
    }
}

impl Watch {
    /// Whole revisions, with none left out, or none at all. A call that is dropped loses nothing.
    pub async fn next(&mut self) -> Result<impl Iterator<Item = Event> + use<>, Error> {
        let ended =
            |why: &str| Error::new(ErrorKind::Unreachable, format!("the watch has ended: {why}"));
        let response =
            self.stream.message().await?.ok_or_else(|| ended("the member has stopped"))?;
        let lost = || Error::new(ErrorKind::Compacted, "the history has been compacted");
        match () {
            () if response.compact_revision > 0 => return Err(lost()),
            () if response.canceled => return Err(ended(&response.cancel_reason)),
            () if response.header.cluster_id != self.cluster_id => {
                return Err(ended("this is another cluster"));
            }
            () => {}
        }
        let (mut whole, mut events) = (0, std::mem::take(&mut self.held));
        for (index, event) in (events.len()..).zip(&response.events) {
            let event = Event::decode(&event[..]).map_err(|cause| ended(&cause.to_string()))?;
            // Every revision has an event. Some releases drop those at the edge of a compaction.
            match event.entry.mod_revision - self.reached {
                0 => {}
                1 => (whole, self.reached) = (index, event.entry.mod_revision),
                _ => return Err(lost()),
            }
        }
        if events.is_empty() {
            events = response.events;
        } else {
            events.extend(response.events);
        }
        if response.fragment {
            self.held = events;
            events = self.held.drain(..whole).collect();
        }
        Ok(events.into_iter().flat_map(Event::decode))
    }
}
