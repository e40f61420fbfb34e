import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addMonths, dayOf, monthOf } from '../../src/core/calendar.js';
import { temporaryDirectory } from '../support/backends.js';
import { openPage } from '../support/browser.js';
import { command } from '../support/command.js';
import { httpServer } from '../support/network.js';
import { focusFailures } from '../support/validators.js';

test("each of the demo's statements prints on one sheet, and as FOCUS passes the validator", async () => {
  const [demo, out] = [temporaryDirectory(), temporaryDirectory()];
  const thisMonth = monthOf(dayOf(Date.now() / 1000));
  const month = addMonths(thisMonth, -1);
  async function succeed(...args) {
    const { status, stdout, stderr } = await command(args);
    expect(status, stderr).toBe(0);
    return stdout;
  }
  const billing = (...args) => succeed('--config', join(demo, 'threatweir.yaml'), 'billing', ...args);
  await succeed('demo', '--once', '--dir', demo);
  for (const amount of ['-25', '100'])
    await billing(
      'adjust',
      '--month',
      month,
      '--customer',
      'Example Bank',
      `--amount=${amount}`,
      '--reason',
      'As agreed',
      '--yes',
    );
  await billing('report', '--month', month, '--out-dir', out);
  const files = readdirSync(out);
  expect(files.length).toBeGreaterThanOrEqual(3);

  const url = await httpServer((request, response) =>
    response.end(files.includes(request.url.slice(1)) ? readFileSync(join(out, request.url)) : ''),
  );
  const { page } = await openPage(`${url}/${files[0]}`);
  for (const file of files) {
    await page.goto(`${url}/${file}`);
    for (const format of ['A4', 'Letter'])
      expect(/\/Count (\d+)/.exec(await page.pdf({ format }))[1], `${file} on ${format}`).toBe('1');
  }

  for (const [one, parts] of [
    [month, [',Tax,', ',Credit,', ',Adjustment,']],
    [thisMonth, [',Tasks,']],
  ]) {
    const focus = await billing('report', '--month', one, '--format', 'focus');
    for (const part of parts) expect(focus).toContain(part);
    expect(await focusFailures(focus)).toEqual([]);
  }
});
