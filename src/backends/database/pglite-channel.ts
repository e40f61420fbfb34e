// How a process talks to the owner of a PGlite directory. One connection is one session: the owner says "ready" when its
// turn has come, and then answers each request.
import type { Socket } from 'node:net';
import { deserialize, serialize } from 'node:v8';
import type { Table } from './database.js';

export type Request =
  | { do: 'table'; statement: string; parameters?: unknown[] }
  | { do: 'script'; statements: string }
  | { do: 'copy'; target: string; rows: string };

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
  let held = 0;
  let wanted = 4;
  try {
    for await (const part of socket as AsyncIterable<Buffer>) {
      parts.push(part);
      held += part.length;
      if (held < wanted) continue;
      const data = Buffer.concat(parts);
      wanted = 4 + data.readUInt32BE();
      parts = [data];
      if (held < wanted) continue;
      // The two sides take turns, so nothing follows a message.
      [parts, held, wanted] = [[], 0, 4];
      yield deserialize(data.subarray(4)) as Message;
    }
  } catch {
    socket.destroy();
  }
}
