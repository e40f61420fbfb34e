// Clients that follow an output, and keep what it tells them. Each `pull` resolves to what its client then holds as active.
import { parse } from 'csv-parse/sync';
import { expect } from 'vitest';
import { ask } from './http.js';

const stillActive = (held) =>
  [...held].flatMap(([value, { verdict, until }]) => (Date.parse(until) > Date.now() ? `${value} ${verdict}` : [])).sort();

/** Follows `export --after`, with these flags. */
export function cursorFollower({ command }, ...filter) {
  const held = new Map();
  let cursor = '0';
  return async function pull(...flags) {
    const { status, stdout, stderr } = await command(['export', '--format', 'csv', '--after', cursor, ...filter, ...flags]);
    expect(status, stderr).toBe(0);
    cursor = /--after (\d+)/.exec(stderr)[1];
    for (const { value, verdict, active_until } of parse(stdout, { columns: true }))
      held.set(value, { verdict, until: active_until });
    return stillActive(held);
  };
}

/** Follows every collection by `added_after`, in small pages. */
export function taxiiFollower() {
  const held = new Map();
  const after = Object.fromEntries(['files', 'urls', 'domains', 'addresses'].map((name) => [name, '2000-01-01T00:00:00Z']));
  return async function pull(url) {
    for (const collection of Object.keys(after)) {
      for (let more = true; more;) {
        const answer = await ask(
          `${url}/taxii2/intel/collections/${collection}/objects/?limit=4&added_after=${after[collection]}`,
        );
        const page = await answer.json();
        expect(answer.status, page.title).toBe(200);
        for (const { type, name, labels, valid_until } of page.objects ?? [])
          if (type === 'indicator') held.set(name, { verdict: labels[0], until: valid_until });
        after[collection] = answer.headers.get('x-taxii-date-added-last') ?? after[collection];
        more = page.more;
      }
    }
    return stillActive(held);
  };
}

/** Follows the feed as MISP does: it fetches an event, and takes an attribute, only if its timestamp has risen. */
export function mispFollower() {
  const [events, attributes] = [{}, new Map()];
  async function pull(url) {
    // MISP adds a slash to the feed's address, which ends in one.
    const get = async (name) => (await ask(`${url}/v1/misp//${name}`)).json();
    for (const [uuid, { timestamp }] of Object.entries(await get('manifest.json'))) {
      if (Number(timestamp) <= Number(events[uuid]?.timestamp)) continue;
      events[uuid] = (await get(`${uuid}.json`)).Event;
      for (const one of events[uuid].Attribute)
        if (Number(one.timestamp) > Number(attributes.get(one.uuid)?.timestamp ?? 0)) attributes.set(one.uuid, one);
    }
    return [...attributes.values()].flatMap(({ to_ids, value }) => (to_ids ? value : [])).sort();
  }
  return Object.assign(pull, { events });
}
