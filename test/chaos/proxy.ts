import { connect, createServer } from 'node:net';
import { listen } from '../support/network.js';

/**
 * Stands between one replica and one backend. `intercept` is offered each acknowledgement of a write. If it returns true,
 * the server has made the write, and the client loses the connection instead of hearing of it.
 */
export async function proxy(address, protocol, intercept) {
  const url = new URL(address);
  const target = Number(url.port);
  const { port } = await listen(
    createServer({ noDelay: true }, (client) => {
      const server = connect({ port: target, host: '127.0.0.1', noDelay: true }).on('error', () => {});
      const { request, answer } = protocol(port);
      client
        .on('data', request)
        .on('close', () => server.end())
        .pipe(server);
      server.on('close', () => client.end());
      server.on('data', (chunk) => {
        for (const { bytes, write } of answer(chunk)) {
          if (client.destroyed || (write && intercept(write))) return [client, server].forEach((socket) => socket.destroy());
          client.write(bytes);
        }
      });
    }),
  );
  url.port = String(port);
  return url;
}
