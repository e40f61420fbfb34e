import { expect, test } from 'vitest';
import { HOUR } from '../../src/core/time.js';
import { populateAccount } from '../../src/simulator/populate.js';
import { openPage } from '../support/browser.js';
import { deploy } from '../support/deployment.js';
import { file, pages, store } from '../support/intel.js';
import { deadPort, switchedLine } from '../support/network.js';
import { API_TOKEN, ask } from '../support/http.js';

const feed = (...families) => ({ family_feed: { families, schedule: '* * * * * *' } });

/** Opens the console by a link like the demo's. */
const openConsole = (url, options) => openPage(`${url}/#token=${API_TOKEN}`, options);

async function lookUp(page, value) {
  await page.fill('#query', value);
  await page.keyboard.press('Enter');
}

test('it follows the pipeline without a reload, and keeps the focus and what is unfolded', async () => {
  const { feeds, clock, now, faults, run } = await deploy(
    { ...feed('Examplebot'), worker_telemetry: {} },
    { workers: 1, lake: { flush_age: '500ms' } },
  );
  feeds.family('Examplebot').add(now - HOUR, { count: 1001 });
  feeds.family('Examplebot').add(now - 500, { fields: { sha1: 'first' } });
  const { page, sees } = await openConsole((await run()).url);
  await sees('#detections').toMatch(/Examplebot\s+1,000/);
  await sees('#sources').toMatch(/Family feed\s+Healthy/);
  await sees('#fleet').toMatch(/worker-1\s+Available/);
  await sees('#gaps').toMatch(/1 open[^]*Overfull second/);
  await page.click('#dead-letters summary');

  feeds.family('Examplebot').add(now + 5, { count: 7 });
  feeds.family('Examplebot').add(now + 6, { fields: { sha1: 'second' } });
  clock.advance(100);
  await sees('#detections').toMatch(/Examplebot\s+1,007/);
  await sees('#dead-letters').toContain('2 open');
  await sees('#flow').toMatch(/Up\s+[1-9][\d,.]* records\/min[^]*([1-9][\d,.]* rows\/min\s+Lag: 0 records[^]*){2}/);
  expect(await page.locator('details[open]:has(:focus)').innerText()).toContain('"sha1":"first"');

  faults.add({ times: 1e6, status: 403 });
  await sees('#sources').toMatch(/Family feed\s+Failing[^]*403[^]*threatweir doctor/);
  await expect.poll(() => page.title()).toContain('1 source failing');
});

test('200 stalled families take one line, with the remedy, and the chart names the largest', async () => {
  const families = Array.from({ length: 200 }, (_, index) => `Family${index}`);
  const { feeds, now, sql, run, runOnce } = await deploy(feed(...families), { cloud: { rate_limits: { feed: 10_000 } } });
  families.forEach((name, index) => feeds.family(name).add(now - HOUR, { count: index < 6 ? 10 : 1 }));
  await runOnce();
  const { url } = await run('--roles', 'server');
  const { page, sees } = await openConsole(url);
  await sees('#sources').toContain('All 200 streams are polled on schedule');
  await sees('#detections').toMatch(/254[^]*Family5\s+10\s+194 more\s+194/);

  await sql("UPDATE streams SET succeeded_at = now() - interval '3 h'");
  await sees('#sources').toMatch(/Stalled[^]*3 h ago[^]*and 195 more: No process is polling it[^]*threatweir run/);
  await sees('#health').toBe('1 source stalled');
  expect(await page.locator('.trouble').count()).toBe(1);
  expect(await (await ask(`${url}/metrics`)).text()).toContain('stream_stalled{source="family_feed",stream="Family0"} 1');
});

test('hostile text is shown as text, and URLs are defanged and never links', async () => {
  const elsewhere = `127.0.0.1:${await deadPort()}`;
  const markup = `<img src="http://${elsewhere}/a" onerror="alert(1)"><script>alert(2)</script>`;
  const shown = markup.replace('http://127.0.0.1', 'hxxp://127[.]0[.]0[.]1');
  const bad = 'https://evil.example/<b>a</b>?next=http://worse.example/';
  const { feeds, now, run, withBackends, sql } = await deploy(feed('Examplebot'));
  feeds.family('Examplebot').add(now - 500, { fields: { sha1: bad } });
  const { page, sees, text, response } = await openConsole((await run()).url);
  await withBackends(({ database }) =>
    store(
      database,
      pages.listed(markup, { ...file(1), tags: { actors: ['txt\u202eexe'] } }, 0.01),
      pages.url(bad, 'malicious', 1, { threat_name: markup }),
      pages.served(bad, { ...file(1), classification: 'MALICIOUS' }),
    ),
  );
  await sees('#dead-letters').toContain('1 open');
  await sql('UPDATE dead_letters SET reason = $1', [markup]);
  await sees('#dead-letters').toContain(shown);
  await page.click('#dead-letters summary');
  await sees('#dead-letters').toContain('hxxps://evil[.]example/<b>a</b>?next=hxxp://worse[.]example/');
  await sees('#detections').toContain(shown);

  for (const [value, ...wanted] of [
    [file(1).md5, file(1).sha256, 'Evidence', shown, 'txt\\u{202e}exe', 'hxxps://evil[.]example/'],
    [bad, 'Files that it served', 'Malicious', shown],
    ['evil[.]example', 'URLs are known on it', 'hxxps://evil[.]example/'],
    ['http://unheard-of.example/', 'No source has reported this', 'hxxp://unheard-of[.]example/'],
    [markup, 'Family', shown],
    [`${markup}x`, 'This is not an MD5'],
  ]) {
    await lookUp(page, value);
    for (const part of wanted) await sees('#lookup').toContain(part);
    expect(await text('body')).not.toMatch(/https?:\/\/|\.example/);
    expect(await page.locator('a, main [href], main [src], main script').count()).toBe(0);
  }
  expect(response.headers()['content-security-policy']).toMatch(/default-src 'none'.*require-trusted-types-for/);
});

test('a finding appears with its evidence, and a family can be looked up', async () => {
  const { feeds, fleet, clock, now, run } = await deploy(
    { ...feed('Examplebot'), worker_tasks: { schedule: '* * * * * *' } },
    { workers: 1 },
  );
  fleet.workers[0].add({
    submitted: now - 60,
    hashes: file(1),
    classification: 1,
    fileName: 'a.docx',
    customData: { ticket: 7 },
  });
  const { page, sees } = await openConsole((await run()).url);
  await sees('#findings').toContain('No file that a Worker let pass');
  feeds.family('Examplebot').add(now + 1, { fields: file(1) });
  clock.advance(120);
  await sees('#findings').toMatch(/1 in all[^]*a\.docx: malicious, Examplebot/);
  await page.click('#findings summary');
  await sees('#findings').toMatch(/ticket[^]*Family feed: Examplebot/);
  await lookUp(page, 'examplebot');
  await sees('#lookup').toMatch(new RegExp(`Family[^]*Examplebot[^]*${file(1).sha1}|${file(1).sha256}`));
});

test('it works from the keyboard, in light and dark, and in a narrow window', async () => {
  const { feeds, now, run } = await deploy(feed('Examplebot'));
  feeds.family('Examplebot').add(now - 48 * HOUR, { count: 3 });
  feeds.family('Examplebot').add(now - HOUR, { fields: file(1) });
  feeds.family('Examplebot').add(now - 500, { fields: { sha1: 'x'.repeat(500) } });
  const { page, sees } = await openConsole((await run()).url, { colorScheme: 'light' });
  const { keyboard } = page;
  const tabTo = async (selector) => {
    for (let presses = 0; presses < 20 && (await page.locator(`${selector}:focus`).count()) === 0; presses++)
      await keyboard.press('Tab');
    expect(await page.locator(`${selector}:focus-visible`).count(), selector).toBe(1);
  };
  await sees('#detections').toMatch(/Examplebot\s+1$/);
  await sees('#dead-letters').toContain('1 open');

  await keyboard.type(`/${file(1).sha1}\n`);
  await sees('#lookup').toMatch(/Malicious[^]*Evidence[^]*Family feed\s+Examplebot/);
  await keyboard.press('Escape');
  expect(await page.isVisible('#lookup')).toBe(false);

  const isDark = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
  const picture = () => page.evaluate(() => document.querySelector('canvas').toDataURL());
  const light = await picture();
  expect(await isDark()).toBe(false);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await isDark()).toBe(true);
  await expect.poll(picture).not.toBe(light);
  await tabTo('#theme');
  await keyboard.press('Enter');
  await page.reload();
  expect(await isDark()).toBe(false);

  await tabTo('[name=range]');
  await keyboard.press('ArrowRight');
  await sees('#detections').toMatch(/Examplebot\s+4$/);
  await tabTo('#chart');
  await keyboard.press('Home');
  await sees('#detections').toMatch(/From \d{4}-[^]*Examplebot\s+0$/);
  await sees('#dead-letters').toContain('1 open');
  await tabTo('#dead-letters summary');
  await keyboard.press('Enter');
  await sees('#dead-letters').toContain('threatweir dead-letters retry');

  await page.setViewportSize({ width: 360, height: 700 });
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);
});

test('all data needs a token, and a panel whose scope it lacks says so', async () => {
  const api_tokens = [
    { token: 'the-token-for-everything' },
    { token: 'the-token-for-ops', scopes: ['ops'] },
    { token: 'the-token-for-intel', scopes: ['intel'] },
  ];
  const { simulator, run, runOnce } = await deploy(
    { usage: { start: '2d' } },
    { server: { listen: '127.0.0.1:0', api_tokens }, cloud: { rate_limits: { management: 1000, usage: 10_000 } } },
  );
  populateAccount(simulator);
  await runOnce();
  const { url } = await run();

  const all = await openPage(url, { httpCredentials: { username: 'anyone', password: 'the-token-for-everything' } });
  await all.sees('#quotas').toMatch(/TCA-0101[^]*of 220,000 queries/);
  await lookUp(all.page, file(1).sha1);
  await all.sees('#lookup').toContain('No source has reported this');
  const asked = await all.page.evaluate(() => performance.getEntriesByType('resource').map(({ name }) => name));
  for (const address of new Set(asked.filter((name) => /v1\/console\/(?!findings)/.test(name)))) {
    const statusWith = async (token) => (await fetch(address, { headers: { authorization: `Bearer ${token}` } })).status;
    expect([await statusWith('wrong'), await statusWith('the-token-for-intel')], address).toEqual([401, 403]);
  }

  const ops = await openPage(url, { httpCredentials: { username: 'anyone', password: 'the-token-for-ops' } });
  await ops.sees('#sources').toMatch(/Usage\s+Healthy/);
  await ops.sees('#gaps').toContain('No open gaps');
  await ops.sees('#quotas').toContain('This token lacks the scope usage');
  await ops.sees('#findings').toContain('This token lacks the scope intel');
  await lookUp(ops.page, file(1).sha1);
  await ops.sees('#lookup').toContain('This token lacks the scope intel');

  // A link's token leaves the address bar, and outlives a reload.
  const linked = await openPage(`${url}/#token=the-token-for-everything`);
  await linked.sees('#quotas').toContain('TCA-0101');
  expect(linked.page.url()).toBe(`${url}/`);
  await linked.page.reload();
  await linked.sees('#quotas').toContain('TCA-0101');
});

test('an outage is told in words over the last figures, and the page recovers by itself', async () => {
  const { config, feeds, now, run } = await deploy(feed('Examplebot'));
  const database = await switchedLine(config.postgres.url);
  config.postgres = { url: database.url };
  feeds.family('Examplebot').add(now - HOUR, { count: 12 });
  const server = await switchedLine((await run()).url);
  const { sees, text } = await openConsole(server.url);
  await sees('#detections').toMatch(/Examplebot\s+12/);

  for (const [line, words] of [
    [database, 'The database does not answer'],
    [server, 'The server does not answer'],
  ]) {
    line.down();
    await sees('#outage').toContain(words);
    await sees('#detections').toMatch(/As of \d{4}[^]*Examplebot\s+12/);
    line.up();
    await sees('#detections').toContain('Counted at');
    await sees('#health').toBe('Live');
    expect(await text('#outage')).toBe('');
  }
});
