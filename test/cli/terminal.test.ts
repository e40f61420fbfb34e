import { Readable, Writable } from 'node:stream';
import { expect, test } from 'vitest';
import { printTable } from '../../src/cli/output.js';
import { runCommand } from '../../src/cli/program.js';
import { CLEAR_LINE, Terminal } from '../../src/cli/terminal.js';
import { writeOut } from '../../src/cli/write-out.js';

const HOSTILE = 'é\x1b]0;title\x07\x9b2J\u202e\r\x7f\bend';
const CONTROL = /[^\P{Cc}\n\t]|\u202e/u;

function hostWith(isTTY) {
  const written = { stdout: [], stderr: [] };
  const into = (name) =>
    Object.assign(new Writable({ write: (bytes, _, done) => (written[name].push(bytes), done()) }), { isTTY });
  return { stdout: into('stdout'), stderr: into('stderr'), bytes: (name) => Buffer.concat(written[name]) };
}

test.for(['csv', 'json', 'table'])('rows as %s cannot steer a terminal', (format) => {
  const host = hostWith(true);
  printTable(new Terminal(host), { columns: [HOSTILE], rows: [[HOSTILE]] }, format);
  expect(String(host.bytes('stdout'))).toMatch(/é.*end/);
  expect(String(host.bytes('stdout'))).not.toMatch(CONTROL);
});

test('a log or an export cannot steer a terminal, however it is cut, and reaches a pipe byte for byte', async () => {
  const bytes = Buffer.concat([Buffer.from(`${HOSTILE}\ta\n`), Buffer.from([0x9b])]);
  const [terminal, pipe] = [hostWith(true), hostWith(false)];
  for (const host of [terminal, pipe])
    await writeOut(new Terminal(host), Readable.from([...bytes].map((byte) => Buffer.from([byte]))));
  expect(String(terminal.bytes('stdout'))).toBe('é\ufffd]0;title\ufffd\ufffd2J\ufffd \ufffd\ufffdend\ta\n\ufffd');
  expect(pipe.bytes('stdout')).toEqual(bytes);
});

test('CSV for a program keeps its values', () => {
  const host = hostWith(false);
  printTable(new Terminal(host), { columns: ['a'], rows: [[HOSTILE]] }, 'csv');
  expect(String(host.bytes('stdout'))).toBe(`a\n"${HOSTILE}"\n`);
});

test.for([true, false])('messages, errors and logs hold no control codes (a terminal: %s)', async (isTTY) => {
  const host = hostWith(isTTY);
  const terminal = new Terminal(host);
  terminal.showProgress(HOSTILE);
  terminal.say(HOSTILE);
  terminal.openLog('info').warn({ field: HOSTILE, error: new Error(HOSTILE) }, HOSTILE);
  expect(await runCommand(['--config', HOSTILE, 'status'], host)).toBe(2);
  expect(await runCommand(['status', '--format', HOSTILE], host)).toBe(2);
  expect(String(host.bytes('stderr')).replaceAll(CLEAR_LINE, '')).not.toMatch(CONTROL);
});
