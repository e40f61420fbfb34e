import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { stillExists } from '../../../src/pipeline/deployment/database-place.js';
import { deadPort, listen } from '../../support/network.js';

test('a database on another server exists while that server takes connections, and is sent nothing', async () => {
  const received = [];
  const { port } = await listen(createServer((socket) => socket.on('data', (bytes) => received.push(bytes))));
  const on = (server, ...ports) => ({
    server,
    name: 'intel',
    addresses: ports.map((one) => ({ host: '127.0.0.1', port: one, name: '/intel' })),
  });
  const [here, closed] = [on('new', 1), await deadPort()];
  expect([
    await stillExists(undefined, on('old', closed, port), here),
    await stillExists(undefined, on('old', closed), here),
  ]).toEqual([true, false]);
  expect(received).toEqual([]);
});
