import { randomInt, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { generate } from 'selfsigned';
import { onTestFinished } from 'vitest';
import { temporaryDirectory } from './backends.js';

/** Listens on loopback for the length of the test, and resolves to the port and a way to cut every connection. */
export async function listen(server) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => (server.close(), cut()));
  return { port: server.address().port, cut };
}

function splice(client, port) {
  const upstream = connect(port, '127.0.0.1');
  for (const [from, to] of [
    [client, upstream],
    [upstream, client],
  ])
    from
      .on('error', () => {})
      .on('close', () => to.destroy())
      .pipe(to);
}

export async function httpServer(handle) {
  return `http://127.0.0.1:${(await listen(createHttpServer(handle))).port}`;
}

// Below the ports that the kernel hands out, so that no other test's server or connection takes one meanwhile.
let nextPort = randomInt(20_000, 32_000);

/** An address at which nothing listens: a port of our own, given back. */
export async function deadPort() {
  const [server, port] = [createServer(), nextPort++];
  try {
    await once(server.listen(port, '127.0.0.1'), 'listening');
  } catch (error) {
    if (error.code === 'EADDRINUSE') return deadPort();
    throw error;
  }
  await once(server.close(), 'close');
  return port;
}

/** Stands in front of the server in `url`, and can make it seem down. */
export async function switchedLine(url) {
  const address = new URL(url);
  const target = Number(address.port);
  let up = true;
  const { port, cut } = await listen(createServer((client) => (up ? splice(client, target) : client.destroy())));
  address.port = String(port);
  return { url: address.href, down: () => ((up = false), cut()), up: () => (up = true) };
}

/** An HTTP proxy that notes each tunnel, and sends them all to one port on loopback. */
export async function tunnellingProxy(port) {
  const tunnels = [];
  const server = createHttpServer().on('connect', (request, client) => {
    tunnels.push({ to: request.url, authorization: request.headers['proxy-authorization'] });
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    splice(client, port);
  });
  return { url: `http://127.0.0.1:${(await listen(server)).port}`, tunnels };
}

/** A self-signed certificate for loopback: as files, and as the options of a TLS server. */
export async function certificate(dates) {
  const extensions = [
    { name: 'basicConstraints', cA: true },
    { name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] },
  ];
  const { cert, private: key } = await generate([{ name: 'commonName', value: randomUUID() }], {
    algorithm: 'sha256',
    extensions,
    ...dates,
  });
  const directory = temporaryDirectory();
  const files = { cert: join(directory, 'cert.pem'), key: join(directory, 'key.pem') };
  writeFileSync(files.cert, cert);
  writeFileSync(files.key, key);
  return { files, cert, key };
}
