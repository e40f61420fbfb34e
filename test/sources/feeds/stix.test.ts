import { describe, expect, test } from 'vitest';
import type { JsonObject } from '../../../src/core/json.js';
import { isStix, readStix } from '../../../src/sources/feeds/formats/stix.js';
import { indicates, indicator, MARKINGS, onDay, stix, stixId } from '../../support/stix.js';

const [MD5, OTHER_MD5, SHA1, SHA256] = ['a'.repeat(32), 'b'.repeat(32), 'c'.repeat(40), 'd'.repeat(64)];
const [md5, otherMd5] = [MD5, OTHER_MD5].map((hash) => `file:hashes.MD5 = '${hash}'`);
const [sha1, sha256] = [`file:hashes.'SHA-1' = '${SHA1}'`, `file:hashes.'SHA-256' = '${SHA256}'`];

const statementsOf = (...objects: JsonObject[]) => [...readStix(objects).entries.values()].flat();
const seconds = (day: number) => Date.parse(onDay(day)) / 1000;

function read(pattern: string) {
  const { entries, unusable } = readStix(indicator(1, { pattern }));
  const hashes = ({ value, sha256, md5 }: Record<string, unknown>) =>
    [...new Set([value, sha256, md5])].filter(Boolean).join('+');
  return { values: [...entries.values()].flat().map((one) => hashes({ ...one })), reasons: unusable.map(({ reason }) => reason) };
}

describe('a pattern', () => {
  test.each([
    [`[${md5} OR ${sha1} OR ${sha256}]`, [`${SHA1}+${SHA256}+${MD5}`]],
    [`[${md5} OR ${otherMd5} OR ${sha1}]`, [MD5, OTHER_MD5, SHA1]],
    [`[${md5}] OR [${sha1}]`, [MD5, SHA1]],
    [`[(${md5} AND ${sha1}) OR (${otherMd5} AND ${sha256})]`, [`${SHA1}+${MD5}`, `${SHA256}+${OTHER_MD5}`]],
    [`[file:name = 'a AND b].exe' AND ${md5} AND file:size = 12 AND file:hashes.SSDEEP = '3:a:b']`, [MD5]],
    [`[file:name = 'a.exe' AND (${md5} OR ${sha1})]`, [`${SHA1}+${MD5}`]],
    [`[${md5} OR file:hashes.'SHA-512' = 'ee']`, [MD5]],
    [`[file:hashes.sha256='${SHA256.toUpperCase()}']`, [SHA256]],
    [`[file:hashes.'MD5' IN ('${MD5}', '${OTHER_MD5}')]`, [MD5, OTHER_MD5]],
    [String.raw`[url:value = 'http://EVIL.example/it\'s\\a OR b']`, [String.raw`http://evil.example/it's\a OR b`]],
    [`[url:value = 'evil.example']`, ['http://evil.example/', 'https://evil.example/']],
    [`[url:value = '192.0.2.1/24']`, ['http://192.0.2.1/24', 'https://192.0.2.1/24']],
    [`([domain-name:value = 'Evil[.]example.']\nOR [ipv6-addr:value = '2001:DB8:0::1'])`, ['evil.example', '2001:db8::1']],
    [`[ipv4-addr:value = '192.0.2.1/32' OR ipv4-addr:value ISSUBSET '198.51.100.0/24']`, ['192.0.2.1', '198.51.100.0/24']],
    [`[network-traffic:dst_ref.type = 'ipv4-addr' AND network-traffic:dst_ref.value = '192.0.2.1']`, ['192.0.2.1']],
    [`[(network-traffic:dst_ref.type = 'domain-name' AND network-traffic:dst_ref.value = 'a.example')]`, ['a.example']],
  ])('%s is taken', (pattern, values) => expect(read(pattern)).toEqual({ values, reasons: [] }));

  test.each([
    [`[domain-name:value != 'a.example']`, '!='],
    [`[domain-name:value NOT = 'a.example']`, 'NOT'],
    [`[NOT domain-name:value = 'a.example']`, 'NOT'],
    [`[domain-name:value NOT IN ('a.example', 'b.example')]`, 'NOT'],
    [`[ipv4-addr:value NOT ISSUBSET '192.0.2.0/24']`, 'NOT'],
    [`[ipv4-addr:value ISSUPERSET '192.0.2.0/24']`, 'ISSUPERSET'],
    [`[url:value LIKE 'http://a.example/%']`, 'LIKE'],
    [`[domain-name:value MATCHES 'a.example']`, 'MATCHES'],
    [`[EXISTS url:value]`, 'EXISTS'],
    [`[${md5}] FOLLOWEDBY [${sha1}]`, 'FOLLOWEDBY'],
    [`[ipv4-addr:value = '192.0.2.1'] REPEATS 5 TIMES`, 'REPEATS'],
    [`[${md5}] START t'2026-01-01T00:00:00Z' STOP t'2026-01-02T00:00:00Z'`, 'START'],
    [`[${md5}] AND [${sha1}]`, 'AND'],
    [`[${md5} AND ${otherMd5}]`, 'AND'],
    [`[${md5} AND file:name != 'good.exe']`, 'AND'],
    [`[file:name = 'a.exe' AND url:value = 'http://a.example/']`, 'AND'],
    [`[domain-name:value = 'a.example' AND domain-name:resolves_to_refs[*].value = '192.0.2.1']`, 'AND'],
    [`[network-traffic:dst_ref.value = '192.0.2.1' AND network-traffic:dst_port = 443]`, 'AND'],
    [`[email-addr:value = 'a@mail.example']`, 'email-addr:value is not'],
    [`[file:hashes.IMPHASH = '${MD5}']`, 'file:hashes.imphash is not'],
    [`[file:extensions.'windows-pebinary-ext'.sections[*].hashes.MD5 = '${MD5}']`, 'is not an MD5'],
    [`[file:hashes.MD5 = '${SHA1}']`, 'not an MD5'],
    [`[ipv4-addr:value = 'a.example']`, 'not an IP address'],
    [`[url:value = '/gate.php']`, 'not a URL'],
    [`[url:value = 'http://a.example/it's']`, 'not valid STIX'],
    [`[domain-name:value = 'a.example'`, 'at its end'],
    [`[url:value = '${String.raw`\'`.repeat(400_000)}]`, 'not valid STIX'],
    [`${'('.repeat(10_000)}[${md5}]`, 'nests'],
  ])('%# is unusable', (pattern, reason) =>
    expect(read(pattern)).toEqual({ values: [], reasons: [expect.stringContaining(reason)] }),
  );

  test('gives the alternatives that can be used, and reports the others', () => {
    const pattern = `[domain-name:value = 'a.example' OR domain-name:value = 'b.example' AND domain-name:x = 1]`;
    expect(read(pattern)).toEqual({ values: ['a.example'], reasons: [expect.stringContaining('AND')] });
  });

  test('in another language is unusable', () => {
    expect(readStix(indicator(1, { pattern_type: 'yara' })).unusable).toMatchObject([
      { reason: expect.stringContaining('yara') },
    ]);
  });
});

describe('an indicator', () => {
  test('is read from a bundle, an envelope, a list or alone', () => {
    const one = indicator(1, { name: 'C2', modified: onDay(2), valid_until: onDay(3) });
    const times = { first_seen: seconds(1), last_seen: seconds(2), expires_at: seconds(3) };
    for (const json of [{ type: 'bundle', objects: [one] }, { more: false, objects: [one] }, [one], one] as JsonObject[]) {
      expect(isStix(json)).toBe(true);
      expect([...readStix(json).entries]).toEqual([[one.id, [{ type: 'domain', value: 'd1.example', reason: 'C2', ...times }]]]);
    }
    expect([[{ type: 'url', id: 'u1' }], { objects: ['a.example'] }, 'a', null].some(isStix)).toBe(false);
  });

  test('counts in its latest version, to the microsecond, and says nothing once it is revoked or benign', () => {
    const later = indicator(1, { modified: '2026-01-01T00:00:00.000001Z', name: 'later' });
    expect(statementsOf(later, indicator(1))).toMatchObject([{ reason: 'later' }]);
    const { entries } = readStix([indicator(1, { revoked: true }), indicator(1), indicator(2, { indicator_types: ['benign'] })]);
    expect([...entries.values()]).toEqual([[], []]);
  });

  test('of STIX 2.0 has its types among its labels', () => {
    const old = (number: number, label: string) => ({ ...indicator(number, { labels: [label] }), pattern_type: null });
    expect(statementsOf(old(1, 'benign'), old(2, 'anomalous-activity'))).toMatchObject([{ verdict: 'suspicious' }]);
  });

  test('has the names that it indicates, except those that are revoked or more secret than it is', () => {
    const names = [stix('malware', 1, { name: 'Emotet' }), stix('intrusion-set', 1, { name: 'APT1' })];
    const secret = stix('threat-actor', 1, { name: 'Secret', object_marking_refs: [MARKINGS.red] });
    const wrong = stix('malware', 2, { name: 'Wrong' });
    const links = [...names, secret, wrong].map((target, number) =>
      indicates(1, target, { id: stixId('relationship', number), revoked: target === wrong }),
    );
    const labels = ['phishing', 'misp-galaxy:mitre-malware="QakBot - S0650"'];
    expect(statementsOf(indicator(1, { labels }), ...links, ...names, secret, wrong)).toMatchObject([
      { families: ['Emotet', 'QakBot'], actors: ['APT1'] },
    ]);
  });

  test("of another threatweir has its labels' families, and lasts as long as that one has it at first hand", () => {
    const ours = {
      labels: ['malicious', 'Emotet'],
      description: 'malicious domain: Emotet',
      valid_until: '2099-01-01T00:00:00Z',
    };
    const until = (time: string) => statementsOf(indicator(1, { ...ours, x_threatweir_first_hand_until: time }));
    expect(statementsOf(indicator(1, ours))).toMatchObject([{ families: ['Emotet'], last_seen: undefined }]);
    expect(until('2098-01-01T00:00:00Z')).toMatchObject([{ expires_at: Date.parse('2098-01-01') / 1000 }]);
    expect([...until('1970-01-01T00:00:00Z'), ...until(onDay(1))]).toEqual([]);
    expect(statementsOf(indicator(1, { labels: ['malicious', 'phishing'] }))).toMatchObject([{ families: undefined }]);
  });
});

describe('a marking', () => {
  const custom = { object_marking_refs: [stixId('marking-definition', 1)] };
  const defined = (more: JsonObject) => stix('marking-definition', 1, more);
  const report = stix('report', 1, { object_refs: [stixId('indicator', 1)], labels: ['tlp:amber'] });

  test.each<[JsonObject, JsonObject[], string | undefined]>([
    [{}, [], undefined],
    [{ object_marking_refs: [MARKINGS.white] }, [], 'CLEAR'],
    [{ object_marking_refs: [MARKINGS.amber, MARKINGS.green] }, [], 'AMBER'],
    [{ object_marking_refs: ['marking-definition--bab4a63c-aed9-4cf5-a766-dfca5abac2bb'] }, [], 'GREEN'],
    [{ object_marking_refs: [MARKINGS.green], granular_markings: [{ marking_ref: MARKINGS.red }, { lang: 'de' }] }, [], 'RED'],
    [{ labels: ['TLP:AMBER+STRICT'] }, [], 'AMBER+STRICT'],
    [custom, [defined({ definition_type: 'tlp', definition: { tlp: 'green' } })], 'GREEN'],
    [custom, [defined({ extensions: { any: { tlp_2_0: 'amber+strict' } } })], 'AMBER+STRICT'],
    [custom, [defined({ definition: { statement: 'Shared as TLP: AMBER.' } })], 'AMBER'],
    [custom, [defined({ definition: { statement: 'Copyright' } })], undefined],
    [custom, [defined({ definition: { tlp: 'black' } })], 'RED'],
    [custom, [], 'RED'],
    [{}, [report], 'AMBER'],
    [{ labels: ['tlp:clear'] }, [report], 'CLEAR'],
  ])('%j with %j is %s', (own, others, tlp) => expect(statementsOf(indicator(1, own), ...others)[0]?.tlp).toBe(tlp));

  test('that nothing defines is reported', () => {
    expect(readStix(indicator(1, custom)).unusable).toMatchObject([{ text: stixId('marking-definition', 1) }]);
  });
});

test('observables are taken only where there are no indicators', () => {
  const observables = [
    stix('file', 1, { hashes: { MD5, 'SHA-256': SHA256 } }),
    stix('domain-name', 1, { value: 'd1.example', object_marking_refs: [MARKINGS.red] }),
    stix('observed-data', 1, { objects: { 0: { type: 'ipv4-addr', value: '192.0.2.1' } } }),
  ];
  expect(statementsOf(...observables)).toMatchObject([{ value: SHA256, md5: MD5 }, { tlp: 'RED' }, { value: '192.0.2.1' }]);
  const { entries, unusable } = readStix([indicator(1), ...observables]);
  expect([entries.size, ...unusable.map(({ text }) => text)]).toEqual([1, SHA256, '192.0.2.1']);
});
