import { expect, test } from 'vitest';
import { expectSameKeys } from '../../support/deployment.js';
import { deployDestinations, exportedRows, listedNow, listings } from '../../support/destinations.js';
import { AWKWARD_URL, file, hosts, pages, variety } from '../../support/intel.js';
import { searchServer } from '../../support/search-server.js';

/** What the stock indicator-match rules ask of an indicator, beside the value that they match on. */
const STOCK_RULES = [
  { range: { '@timestamp': { gte: 'now-30d/d' } } },
  { prefix: { 'event.module': 'ti_' } },
  ...Object.entries({ category: 'threat', kind: 'enrichment', type: 'indicator' }).map(([name, value]) => ({
    match_phrase: { [`event.${name}`]: value },
  })),
];

test.each(['elasticsearch', 'opensearch'])(
  'in a real %s, an indicator is found as the stock rules look for it, until it is allowed',
  { timeout: 600_000 },
  async (engine) => {
    const [{ url, call, login }, deployment] = await Promise.all([searchServer(engine), deployDestinations()]);
    const { config, learn, rows, command, pass, runOnce } = deployment;
    async function search(filter, index = 'logs-ti_*') {
      await call('POST', '/_refresh');
      return (await call('POST', `/${index}/_search`, { size: 10_000, query: { bool: { filter } } })).hits.hits;
    }
    const matches = async (field, value) =>
      (await search([...STOCK_RULES, { term: { [`threat.indicator.${field}`]: value } }])).length;
    async function expectAsExported(index) {
      const ids = (await search(STOCK_RULES, index)).map(({ _id }) => _id);
      expectSameKeys(
        engine,
        ids,
        (await exportedRows(deployment)).map(({ id }) => id),
      );
    }

    const long = `http://long.example/${'x'.repeat(40_000)}`;
    await learn(...variety(), ...hosts(), ...listings(2500), pages.url(long, 'malicious'), pages.listed('2024-01-01', file(8)));
    pass(20, { customData: { a: 1 } });
    pass(21, { customData: { a: { b: 'another shape' } } });
    await runOnce();
    await learn(listedNow('Emotet', 20), listedNow('Emotet', 21));
    const destination = { name: 'elastic', type: 'elasticsearch', url, ...login, send: ['indicators', 'findings'] };
    if (engine === 'elasticsearch')
      expect(await call('GET', '/_cluster/health', undefined, login.username)).toMatchObject({ status: 403 });
    config.destinations = [destination];
    expect(await rows('doctor')).toContainEqual(expect.objectContaining({ check: 'destination elastic', state: 'ok' }));
    expect(await search([])).toEqual([]);
    await runOnce();
    await expectAsExported();
    for (const [type, hash] of Object.entries(file(1))) expect(await matches(`file.hash.${type}`, hash)).toBe(1);
    for (const field of ['url.full', 'url.original']) expect(await matches(field, AWKWARD_URL)).toBe(1);
    expect([await matches('ip', '2001:0db8:0::7'), await matches('ip', '192.0.2.0/24')]).toEqual([1, 1]);
    expect(await matches('name', 'evil.example')).toBe(1);
    expect(await search([{ terms: { 'file.hash.sha1': [file(20).sha1, file(21).sha1] } }], 'threatweir-findings')).toHaveLength(
      2,
    );

    // The stock rules go by `event.ingested`, and warn of any index that does not map it.
    const ingested = async () => (await call('GET', '/logs-ti_*/_field_caps?fields=event.ingested')).fields['event.ingested'];
    const isRecent = { range: { 'event.ingested': { gte: 'now-1h' } } };
    expect(Object.keys(await ingested())).toEqual(['date']);
    expect((await search([isRecent])).length).toBe((await search([])).length);

    await rows('allow', 'add', file(1).md5, '--reason', 'ours');
    await runOnce();
    expect(await matches('file.hash.sha256', file(1).sha256)).toBe(0);
    await rows('allow', 'remove', file(1).md5);
    await runOnce();
    expect(await matches('file.hash.sha256', file(1).sha256)).toBe(1);

    // A full disk blocks the index, and answers each item with 429 or 403. That is an outage.
    await call('PUT', '/logs-ti_threatweir/_settings', { 'index.blocks.write': true });
    await learn(pages.listed('Emotet', file(9)));
    config.outage_limit = '5s';
    expect(await command(['run', '--once'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('cluster_block_exception'),
    });
    await call('DELETE', '/logs-ti_threatweir');
    config.outage_limit = '2m';
    await command(['destinations', 'resend', 'elastic']);
    await runOnce();
    await expectAsExported();

    // The index of an earlier release would take the new field for text. It is mended when nothing has happened, after a
    // change that needs no message, and before a message.
    for (const [news, sent] of [
      [[], 0],
      [[pages.allowed(file(11).md5)], 0],
      [[pages.listed('Emotet', file(10))], 1],
    ]) {
      const { index_templates } = await call('GET', '/_index_template/logs-ti_threatweir');
      const { mappings } = index_templates[0].index_template.template;
      for (const field of ['event.ingested', 'threat.indicator.ip']) delete mappings.properties[field];
      await call('DELETE', '/_index_template/logs-ti_threatweir');
      await call('DELETE', '/logs-ti_threatweir');
      await call('PUT', '/logs-ti_threatweir', { mappings });
      expect(await ingested()).toBeUndefined();
      if (news.length > 0) await learn(...news);
      await runOnce();
      expect([Object.keys(await ingested()), (await search([isRecent])).length]).toEqual([['date'], sent]);
      const { fields } = await call('GET', '/logs-ti_*/_field_caps?fields=threat.indicator.ip');
      expect(Object.keys(fields['threat.indicator.ip'])).toEqual(['ip']);
    }
    expect(await rows('dead-letters', 'list')).toEqual([]);

    // A name that would become a data stream, in an index whose own mapping refuses one document.
    destination.index = 'logs-ti_threatweir.indicator-default';
    await call('PUT', `/_index_template/own`, {
      index_patterns: [destination.index],
      priority: 600,
      template: { mappings: { dynamic: false, properties: { 'threat.group.name': { type: 'long' } } } },
    });
    await runOnce();
    expect(await rows('dead-letters', 'list')).toMatchObject([
      { reason: expect.stringMatching(`${file(1).sha1}.*threat.group.name`) },
    ]);
  },
);
