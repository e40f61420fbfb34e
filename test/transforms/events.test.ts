import { expect, test } from 'vitest';
import { eventsOf } from '../../src/transforms/events.js';

const page = { type: 'family_feed', body: Buffer.from('{'), context: { family: 'a' }, observed_at: '2026-01-01T00:00:00.000Z' };

function deadLetterOf(transforms) {
  const bugs = [];
  const onBug = (bug) => bugs.push(bug);
  const [{ event }] = eventsOf({ source: 'family_feed', stream: 'a', pages: [page] }, 'raw/key', { transforms, onBug });
  return { ...event, bugs };
}

test('a bug in a transform is reported as one, in a dead letter with the id of an unreadable page', () => {
  const unreadable = deadLetterOf();
  expect(unreadable).toMatchObject({ reason: expect.stringMatching(/^Unreadable page: /), bugs: [] });

  const bug = new TypeError('our mistake');
  const family_feed = () => {
    throw bug;
  };
  expect(deadLetterOf({ family_feed })).toMatchObject({
    event_id: unreadable.event_id,
    reason: expect.stringMatching(/^This is a bug in threatweir.*our mistake/),
    bugs: [bug],
  });
});
