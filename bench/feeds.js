// `run --once` on a plain list: when it is new, when it is the same, and when only its heading has changed.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { sideBySide } from './support/figures.js';
import { settle, withDeployment } from './support/stack.js';

/** A quarter each of domains, addresses, URLs and hashes, in no order. */
function entry(number) {
  const hash = createHash('sha256').update(String(number)).digest('hex');
  const address = `2001:db8:${hash.slice(0, 4)}::${(number >>> 16).toString(16)}:${(number & 0xffff).toString(16)}`;
  return [`${hash.slice(0, 16)}.example`, address, `http://${hash.slice(0, 8)}.example/${hash.slice(8, 32)}.exe`, hash][
    number % 4
  ];
}

async function measureList(count) {
  const entries = Array.from({ length: count }, (_, number) => `${entry(number)}\n`).join('');
  let version = 1;
  // Without an ETag, every poll gets the whole list.
  const server = createServer((_, response) => response.end(`# Version ${version}\n${entries}`)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const feeds = [{ name: 'list', type: 'list', url: `http://127.0.0.1:${server.address().port}/` }];
  return withDeployment({ feeds }, async (deployment) => {
    async function poll(name, ...options) {
      await settle();
      const { seconds, megabytes } = await deployment.start(['run', '--once', ...options]).ended;
      await deployment.expectRows('listings', count);
      return { [`${name}_seconds`]: seconds, [`${name}_megabytes`]: megabytes };
    }
    const fresh = await poll('new');
    await deployment.expectLakeRows('listings', count);
    // The other roles would still be storing the new list's indicators.
    const same = await poll('same', '--roles', 'sources');
    version++;
    return { ...fresh, ...same, ...(await poll('unchanged', '--roles', 'sources')) };
  }).finally(() => server.close());
}

export const measureFeeds = ({ runs, count }) =>
  sideBySide(runs, { small_list: () => measureList(count / 10), large_list: () => measureList(count) });
