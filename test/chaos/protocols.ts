// Just enough of each backend's protocol to tell when the server acknowledges a write. Each function follows one connection:
// `request` sees the client's bytes, and `answer` turns the server's into pieces, each with the write that it acknowledges.

const HEAD_BYTES = 2000;
const headOf = (chunk) => chunk.toString('latin1', 0, HEAD_BYTES);

export function postgres() {
  let sent = '';
  return {
    request: (chunk) => (sent = (sent + headOf(chunk)).slice(0, HEAD_BYTES)),
    answer(bytes) {
      // A command is complete, and no transaction is open: so it is committed.
      const committed = /C\0\0\0.[A-Z \d]+\0Z\0\0\0.I$/s.test(bytes.subarray(-50).toString('latin1'));
      const write = committed ? /(INSERT INTO|UPDATE|COPY) threatweir\.\w+/.exec(sent)?.[0] : undefined;
      if (/Z\0\0\0.I$/s.test(bytes.subarray(-6).toString('latin1'))) sent = '';
      return [{ bytes, write }];
    },
  };
}

export function s3() {
  let sent;
  return {
    request: (chunk) => (sent = /^[A-Z]+ \/\S*(?= HTTP)/.exec(headOf(chunk))?.[0] ?? sent),
    answer: (bytes) => [{ bytes, write: /^(PUT|DELETE)/.test(sent) && /^HTTP\/1.1 20/.test(headOf(bytes)) ? sent : undefined }],
  };
}

/** Returns a function that takes chunks, and returns the frames that are whole by then. */
function kafkaFrames() {
  let held = Buffer.alloc(0);
  return (chunk) => {
    const frames = [];
    held = Buffer.concat([held, chunk]);
    for (let size; held.length >= 4 && held.length >= (size = 4 + held.readInt32BE()); held = held.subarray(size))
      frames.push(held.subarray(0, size));
    return frames;
  };
}

/** By API key, with where the answer's list of topics begins. */
const KAFKA_WRITES = { 0: { name: 'Produce', topicsAt: 8 }, 8: { name: 'OffsetCommit', topicsAt: 12 } };

/** Metadata and FindCoordinator. */
const KAFKA_ADDRESSES = [3, 10];

function kafkaWrite(frame, { name, topicsAt }) {
  const topicEnd = topicsAt + 6 + frame.readInt16BE(topicsAt + 4);
  const errorCode = frame.readInt16BE(topicEnd + 8);
  return errorCode === 0 ? `${name} ${frame.toString('latin1', topicsAt + 6, topicEnd)}` : undefined;
}

/** The broker advertises its own port, by which a client would go around the proxy. So that becomes the proxy's. */
export function kafka(proxyPort) {
  const [requests, answers, apiKeys] = [kafkaFrames(), kafkaFrames(), new Map()];
  const host = '127.0.0.1';
  return {
    request: (chunk) => requests(chunk).forEach((frame) => apiKeys.set(frame.readInt32BE(8), frame.readInt16BE(4))),
    answer: (chunk) =>
      answers(chunk).map((bytes) => {
        const apiKey = apiKeys.get(bytes.readInt32BE(4));
        apiKeys.delete(bytes.readInt32BE(4));
        if (KAFKA_ADDRESSES.includes(apiKey) && bytes.includes(host))
          bytes.writeInt32BE(proxyPort, bytes.indexOf(host) + host.length);
        return { bytes, write: apiKey in KAFKA_WRITES ? kafkaWrite(bytes, KAFKA_WRITES[apiKey]) : undefined };
      }),
  };
}
