import { readFile } from 'node:fs/promises';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { explain, Failure, isBug, isRetryable } from '../../src/core/failure.js';
import { createLog } from '../../src/core/log.js';
import { registerSecret } from '../../src/core/secrets.js';

function capture(level = 'info') {
  const lines = [];
  return { lines, log: createLog(level, { write: (line) => lines.push(JSON.parse(line)) }) };
}

const brokenFunction = (name = 'length') => new TypeError(`Cannot read properties of undefined (reading '${name}')`);

test('a Failure keeps its cause, apart from its details and without secrets', () => {
  const cause = new Error('refused', { cause: new Error(`bad token ${registerSecret('cause-secret')}`) });
  const failure = new Failure('unavailable', 'Down', { remedy: 'Wait.', cause });
  expect(failure.cause).toBe(cause);
  expect(failure.details).toEqual({ remedy: 'Wait.' });
  expect(inspect(failure, { depth: 5 })).not.toContain('cause-secret');
  expect(new Failure('usage', 'Wrong')).not.toHaveProperty('cause');
});

test('only an unexpected error is a bug, and a bug is still retried', async () => {
  const missing = await readFile('/no/such/file').catch((error) => error);
  const expected = [new Failure('refused', 'No'), AbortSignal.abort().reason, missing, new AggregateError([missing]), 'text'];
  expect(expected.filter(isBug)).toEqual([]);
  expect([brokenFunction(), new Error('odd'), new AggregateError([missing, brokenFunction()])].every(isBug)).toBe(true);
  expect(isRetryable(brokenFunction())).toBe(true);
  expect(explain(brokenFunction())).toMatch(/bug in threatweir.*TypeError: Cannot read/);
  expect(explain(new Failure('refused', 'No', { remedy: 'Ask.' }))).toBe('No. Ask.');
});

test('each bug is logged as an error with its stack once, whatever level the caller chose', () => {
  const { log, lines } = capture('error');
  for (const name of ['a', 'a', 'b', 'a']) log.child({ source: 'feed' }).debug({ error: brokenFunction(name) }, 'It failed');
  log.warn({ error: new Failure('unavailable', 'Down') }, 'An outage');
  const entry = { level: 'error', bug: true, source: 'feed', stack: expect.stringContaining('at brokenFunction') };
  expect(lines).toMatchObject([entry, entry]);
});

test('a repeat of a bug keeps its own level, has no stack, and is still called a bug', () => {
  const { log, lines } = capture();
  for (let attempt = 0; attempt < 2; attempt++) log.warn({ error: brokenFunction() }, 'It failed');
  expect(lines[1]).toEqual({ level: 'warn', time: expect.any(String), msg: 'It failed', error: explain(brokenFunction()) });
});

test('a stack shows its causes, and no secret', () => {
  const { log, lines } = capture();
  const cause = new RangeError(`inner ${registerSecret('stack-secret')}`);
  const error = new Error('outer stack-secret', { cause });
  cause.cause = error;
  log.warn({ error }, 'It failed');
  expect(lines[0].stack).toContain('Caused by: RangeError: inner [redacted]');
  expect(JSON.stringify(lines)).not.toContain('stack-secret');
});

test('a silent log stays silent', () => {
  const { log, lines } = capture('silent');
  log.error({ error: brokenFunction() }, 'It failed');
  expect(lines).toEqual([]);
});
