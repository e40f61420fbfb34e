// The protocol between a client and the process that owns a PGlite directory. Each connection is one session. The owner sends an
// empty "ready" reply when it is that session's turn, and then one reply for each request.
import type { Socket } from 'node:net';
import { deserialize, serialize } from 'node:v8';
import type { Table } from './database.js';

export type Action =
  | { do: 'table'; statement: string; parameters?: unknown[] }
  | { do: 'script'; statements: string }
  | { do: 'copy'; target: string; rows: Uint8Array };

export type Request = Action & {
  /** How long the action may take before the owner's watchdog ends it. */
  limitMs?: number;
  /** The statement that names the client's release, which may not be the owner's. Release 0.2.0 sends none. */
  release?: string;
};

export interface Reply {
  table?: Table;
  error?: { message: string; code: string };
  /** Set, beside `error`, if the request failed because of a programming error. */
  bug?: Error;
}

export function send(socket: Socket, message: Request | Reply): void {
  const body = serialize(message);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(body.length);
  socket.write(Buffer.concat([length, body]));
}

/** The messages that arrive on `socket`. Ends, without an error, when the connection does. */
export async function* receive<Message>(socket: Socket): AsyncGenerator<Message, void> {
  let parts: Buffer[] = [];
  let bufferedBytes = 0;
  let neededBytes = 4;
  try {
    for await (const part of socket as AsyncIterable<Buffer>) {
      parts.push(part);
      bufferedBytes += part.length;
      if (bufferedBytes < neededBytes) continue;
      const data = Buffer.concat(parts);
      neededBytes = 4 + data.readUInt32BE();
      parts = [data];
      if (bufferedBytes < neededBytes) continue;
      // Requests and replies alternate, so the buffer never holds bytes of the next message.
      [parts, bufferedBytes, neededBytes] = [[], 0, 4];
      yield deserialize(data.subarray(4)) as Message;
    }
  } catch {
    socket.destroy();
  }
}
