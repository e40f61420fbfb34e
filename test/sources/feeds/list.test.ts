import { hash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { readList } from '../../../src/sources/feeds/formats/list.js';
import { listReader } from '../../../src/sources/feeds/list.js';
import { feedsOptions, type FeedOptions } from '../../../src/sources/feeds/options.js';
import type { FeedAccess } from '../../../src/sources/feeds/reader.js';

const [md5, sha1, sha256] = ['md5', 'sha1', 'sha256'].map((type) => hash(type, 'a')) as [string, string, string];
const [otherMd5, otherSha256] = [hash('md5', 'b'), hash('sha256', 'b')];
const [A, B, C] = ['a.example', 'b.example', 'c.example'];
const [URL_A, URL_B, REF] = ['http://a.example/x.exe', 'http://b.example/y', 'https://vendor.example/report/1'];

const statements = (text: string, column?: string) => readList(text, { column }).entries.get('') ?? [];
const values = (text: string, column?: string) => statements(text, column).map(({ value }) => value);
const skipped = (text: string, column?: string) => readList(text, { column }).unusable.map(({ line, text }) => [line, text]);

type Case = [name: string, text: string, values: string[], column?: string];
function readsCleanly(cases: Case[]): void {
  test.each(cases)('%s', (...[, text, expected, column]) => {
    expect({ values: values(text, column), skipped: skipped(text, column) }).toEqual({ values: expected, skipped: [] });
  });
}

describe('a plain list', () => {
  readsCleanly([
    ['nothing', '', []],
    [
      'each type',
      `${sha256.toUpperCase()}\n${URL_A}\nB.example.\n192.0.2.1\n2001:DB8::/32`,
      [sha256, URL_A, B, '192.0.2.1', '2001:db8::/32'],
    ],
    ['defanged', 'hxxp://a[.]example/x.exe\nb [.] example\n192.0.2[.]1\nc(dot)example', [URL_A, B, '192.0.2.1', C]],
    ['comments', `\ufeff# See ${REF}\r\n; a, b\r\n\r\n${A} # like ${B}, ${REF}\r\n${C} # as ${B}, ${REF}\r\n// end`, [A, C]],
    ['a hosts file', `127.0.0.1\tlocalhost\n::1\tip6-localhost ip6-loopback\n0.0.0.0\t${A}\n127.0.0.1\t${B} ${C}\n`, [A, B, C]],
    ['ports', '[2001:db8::1]:443\n192.0.2.1:8080\na.example:53', ['2001:db8::1', '192.0.2.1', A]],
    ['ranges with remarks', `; List\n192.0.2.0/24 ; R1\n198.51.100.0/25 ; ${REF}\n`, ['192.0.2.0/24', '198.51.100.0/25']],
    ['other ranges', '192.0.2.0 - 192.0.2.3\n198.51.100.0 255.255.255.0', ['192.0.2.0/30', '198.51.100.0/24']],
    ['fields after #', '192.0.2.1#4#2#Scanner#NL##52.3,4.9#3\n192.0.2.2#4#2#Scanner#NL##52.3,4.9#3', ['192.0.2.1', '192.0.2.2']],
    ['several on a line', `${A}, ${B};${C} ${md5}\n${URL_A},${URL_B}`, [A, B, C, md5, URL_A, URL_B]],
    ['several on every line', `${A},${B}\n${C},d.example`, [A, B, C, 'd.example']],
    ['one line of values', `${A},192.0.2.1,${md5}`, [A, '192.0.2.1', md5]],
    ['bullets', `Domains:\n• ${A}\n  - \`${B}\`\n3. ${C} (C2 server)\n*.d.example,`, [A, B, C, 'd.example']],
    ['labels', `SHA-256: ${sha256}\nMD5=${md5}\nC2 server: ${A}\nLoader: b[.]example\nurl ${URL_A}`, [sha256, md5, A, B, URL_A]],
    ['the output of sha256sum', `${sha256}  invoice.zip\n${otherSha256} *setup.py\na.exe ${md5}`, [sha256, otherSha256, md5]],
    ["an ad blocker's rules", `[Adblock Plus 2.0]\n! Title\n||${A}^\n||${B}^$all`, [A, B]],
    ['times before the values', `2030-01-02 10:11:12 ${A}\n2030-01-02T10:11:13Z ${B} 0.95`, [A, B]],
    [
      'separators within URLs',
      'http://a.example/?a=1,2\nhttp://b.example/x;id=1,2',
      ['http://a.example/?a=1,2', 'http://b.example/x;id=1,2'],
    ],
    ['a space within a URL', `http://a.example/my file.exe\n${URL_B} phishing`, ['http://a.example/my file.exe', URL_B]],
    ['a table as pasted', `Files:\ninvoice.zip ${sha256} Archive\nReferences\nhxxp://b[.]example/y.`, [sha256, URL_B]],
    ['a heading', `Indicator\n${A}`, [A]],
    ['a heading that is asked for', `Domain\n${A}`, [A], 'domain'],
  ]);

  test('what cannot be read is reported with its line', () => {
    const text = `bad_value\n${A}, b.exmaple, ${C}\n\n${sha256.slice(1)}\n10.0.19041.1\nme@d.example\n999.1.1.1`;
    expect(values(text)).toEqual([A, C]);
    expect(skipped(text).map(([line]) => line)).toEqual([1, 2, 4, 5, 6, 7]);
  });

  test('references, file names, versions and sites in sentences are not taken', () => {
    const text = [
      ...[
        'The actor kept its tools on github.com for a week.',
        `${A} resolves to 192.0.2.1`,
        `Reference: ${REF}`,
        'Version 7.0.1.2',
      ],
      ...[`Imphash: ${md5}`, 'File names', 'invoice.zip', 'IP addresses', '192.0.2.2', 'References:', `[1] ${REF}`, `@@||${B}^`],
    ].join('\n');
    expect(values(text)).toEqual([A, '192.0.2.2']);
    expect(skipped(text).map(([line]) => line)).toEqual([1, 2, 3, 4, 5, 7, 11, 12]);
  });

  test('a marking applies to its line, or in a title or footer to the whole list', () => {
    expect(statements(`${A} # TLP:RED\n${B}\nTLP: AMBER+STRICT`).map(({ tlp }) => tlp)).toEqual(['RED', 'AMBER+STRICT']);
    expect(statements('http://a.example/tlp-red')[0]?.tlp).toBeUndefined();
  });
});

describe('CSV', () => {
  const table = [
    ['Seen', 'Indicator', 'Reference', 'Note'],
    ['2030-01-02', A, REF, '"a, b; c"'],
    ['2030-01-03', URL_B, REF, C],
  ];
  const written = (delimiter: string) => table.map((row) => row.join(delimiter)).join('\n');
  readsCleanly([
    ...[',', ';', '\t', '|', ', ', ' | '].map((delimiter): Case => [
      `with ${JSON.stringify(delimiter)}`,
      written(delimiter),
      [A, URL_B],
    ]),
    [
      'with sep=, titles and empty rows',
      `\ufeffsep=;\r\nIndicators;;;\r\nMade by us, today;;;\r\n;;;\r\n${written(';')}\r\n;;;\r\n`,
      [A, URL_B],
    ],
    ['a Markdown table', `| Domain | Note |\n|---|---|\n| \`${A}\` | C2 |`, [A]],
    [
      'a header in a comment',
      `####\n# Terms, see ${REF}\n# id,added,url,url_status,site_link\n"1", "2030-01-02", "${URL_A}", "online", "${REF}"\n# 1 entry`,
      [URL_A],
    ],
    ['a first column called #', `#,Domain,Link\n1,${A},${REF}`, [A]],
    ['no header', `1,${A}\n2,${B}`, [A, B]],
    ['no header, and file names', `invoice.zip,${md5},x\nsetup.py,${otherMd5},y`, [md5, otherMd5]],
    ['no header, and a type in each row', `domain,${A}\nip,192.0.2.1`, [A, '192.0.2.1']],
    ['a header in another language', `Datum;Adresse\n02.01.2030;192.0.2.1`, ['192.0.2.1']],
    [
      'tables below one another',
      `Domain,Note\n${A},x\n\nFiles:\nFile name,Size,MD5\ninvoice.zip,1,${md5}\nsetup.py,2,${otherMd5}`,
      [A, md5, otherMd5],
    ],
    [
      'rows without their last cells',
      `url,note\n${URL_A}\n${URL_B},bad\nhttp://c.example/\n`,
      [URL_A, URL_B, 'http://c.example/'],
    ],
    ['a stray quote', `domain,note\n${A},"5 inch\n${B},"x"\n${C},y`, [A, B, C]],
    ["a spreadsheet's error", `#N/A,${A}\n2,${B}`, [A, B]],
    ['a header alone', 'url,reference\n', []],
    ['a header that comes again', `ip,note\n192.0.2.1,x\nip,note\n192.0.2.2,y`, ['192.0.2.1', '192.0.2.2']],
    ['names, versions and times', `File Name,Name,Version,Time,MD5\nrun.com,setup.py,1.2.3.4,10:11:12,${md5}`, [md5]],
    ['names beside hashes', `File,Hash,VT URL\nrun.com,${md5},${REF}`, [md5]],
    ['a column for each type', `Domain,IP,Note\n${A},,x\n,192.0.2.1,y`, [A, '192.0.2.1']],
    ['several values in a cell', `IOCs,Note\n"${A}\n${B}, ${C}",x`, [A, B, C]],
    ['a column by name', `Domain,IP Address\n${A},192.0.2.1`, ['192.0.2.1'], 'ip address'],
    ['a column by number', `${A},x,${REF}\n${B},y,${REF}`, [A, B], '1'],
    ['several columns', `Domain,IP,Host\n${A},192.0.2.1,${B}`, [A, '192.0.2.1'], 'domain,2'],
  ]);

  test.each([undefined, 'sha256_hash'])("a row's hashes are one file, and an imphash is none (column: %s)", (column) => {
    const text = `# "sha256_hash","md5_hash","sha1_hash","file_name","signature","imphash"
"${sha256}", "${md5}", "${sha1}", "invoice.zip", "Emotet", "${otherMd5}"\n"${otherSha256}", "n/a", "", "a.py", "n/a", "${otherMd5}"`;
    expect(statements(text, column)).toMatchObject([
      { type: 'file', value: sha1, sha256, md5, families: ['Emotet'] },
      { type: 'file', value: otherSha256, sha256: otherSha256 },
    ]);
  });

  test.each([
    [`domain,ip\n${A},192.0.2.1`, 'domain, ip'],
    [`${A},x,${REF}\n${B},y,${REF}`, `1 ("${A}"), 3 ("${REF}")`],
    [`${URL_A},${REF}\n${URL_B},${REF}`, '1 ('],
    [`sha256,parent_md5\n${sha256},${md5}`, 'sha256, parent_md5'],
    [`${sha256},${md5},${otherMd5},x\n${otherSha256},${otherMd5},${md5},y`, '1 ('],
  ])('an ambiguous table names its candidates: %j', (text, candidates) => {
    const remedy = expect.stringContaining('--column') as string;
    expect(() => readList(text)).toThrow(`ambiguous which column has the indicators: ${candidates}`);
    expect(() => readList(text)).toThrow(expect.objectContaining({ code: 'usage', details: { remedy } }));
  });

  test('a column that is missing, or only references, is an error', () => {
    expect(() => values(`url,note\n${URL_A},x`, 'uri')).toThrow('no column "uri". Its columns are url, note');
    expect(() => values(`${A}\n${B}`, 'url')).toThrow('no column "url"');
    expect(() => values(`name,reference\nx,${REF}`)).toThrow('No column seems to have indicators');
  });

  test('a row of another type, or one that is said to be harmless, is reported with its line', () => {
    const text = `type,value,to_ids,verdict,note\nfilename,invoice.zip,1,,"two\nlines"\nfilename|md5,a.zip|${md5},1,,\nlink,${REF},1,,
domain,${A},0,,\ndomain,${B},1,benign,\nip-dst|port,192.0.2.1|80,1,,\ndomain,???x,1,,`;
    expect(values(text)).toEqual([md5, '192.0.2.1']);
    expect(skipped(text).map(([line]) => line)).toEqual([2, 5, 6, 7, 9]);
  });

  test("a row's type counts without a header too, and a value in the wrong column is reported", () => {
    expect(skipped(`domain,${A}\nfile name,invoice.zip\nip,192.0.2.1`)).toEqual([[2, 'invoice.zip']]);
    expect(skipped(`ioc,md5,link\n${A},,\n,${md5},${REF}`)).toEqual([[3, md5]]);
  });

  test('our own export keeps its details', () => {
    const text = `type,value,verdict,sha1,sha256,md5,families,actors,cves,threat_names,sources,first_seen,last_seen,active_until,tlp,id
file,${sha1},suspicious,${sha1},${sha256},${md5},"A; B",X,,,feeds,,,2030-01-01T00:00:00.000Z,GREEN,1
url,"http://a.example/a b,c",malicious,,,,,,,,feeds,,,,RED,2\n`;
    const details = { verdict: 'suspicious', families: ['A', 'B'], actors: ['X'], expires_at: 1893456000, tlp: 'GREEN' };
    expect(statements(text)).toMatchObject([
      { type: 'file', value: sha1, sha256, md5, ...details },
      { type: 'url', value: 'http://a.example/a b,c', verdict: 'malicious', tlp: 'RED' },
    ]);
  });

  test('no marking is lost', () => {
    const text = `Report TLP:GREEN\nioc,TLP,tags\n${A},red,\n${B},,"c2,tlp:amber"\n${C},,\nd.example,secret,`;
    expect(statements(text).map(({ tlp }) => tlp)).toEqual(['RED', 'AMBER', 'GREEN']);
    expect(skipped(text)).toEqual([[6, 'd.example']]);
  });
});

describe('JSON', () => {
  const json = JSON.stringify;
  readsCleanly([
    ['texts', json([A, 'hxxp://b[.]example/y']), [A, URL_B]],
    ['a code block with a comment', `\`\`\`json\n// Ours\n${json([A])}\n\`\`\`\n`, [A]],
    ['an empty list', json({ status: 'ok', data: [] }), []],
    ['objects', json([{ url: URL_A, detail_url: REF, tags: [B], file_name: 'a.zip' }, { url: URL_B }], null, 2), [URL_A, URL_B]],
    ['under a key', json({ url: REF, next: REF, result: { items: [{ ioc: A, reference: REF }] } }), [A]],
    ['keyed by id', json({ 17: [{ ioc_value: A, ioc_type: 'domain' }], 18: [{ ioc_value: B, ioc_type: 'domain' }] }), [A, B]],
    ['keyed by value', json({ [A]: { score: 1 }, '192.0.2.1': { score: 2 } }), [A, '192.0.2.1']],
    ['a list for each type', json({ domains: [A], ips: ['192.0.2.1'], references: [REF] }), [A, '192.0.2.1']],
    [
      'rows',
      json([
        [1, A],
        [2, B],
      ]),
      [A, B],
    ],
    [
      'lines',
      `{"cidr":"192.0.2.0/24"}\n\n{"cidr":"2001:db8::/32"}\n{"type":"metadata","terms":"${REF}"}\n`,
      ['192.0.2.0/24', '2001:db8::/32'],
    ],
    ['one line', json({ ip: '192.0.2.1', tags: [] }), ['192.0.2.1']],
    [
      'a warning list',
      json({ name: 'Top', description: REF, type: 'hostname', matching_attributes: ['domain'], list: [A, `.${B}`] }),
      [A, B],
    ],
    ['a key', json({ data: [{ ip: '192.0.2.1', hostname: A }] }), ['192.0.2.1'], 'IP'],
    ['a dotted path', json([{ src: { ip: '192.0.2.1' }, dst: { ip: '192.0.2.2' } }]), ['192.0.2.2'], 'dst.ip'],
  ]);

  test('a STIX bundle is a list too, without what it revokes', () => {
    const indicator = (value: string, revoked = false) => ({
      type: 'indicator',
      id: `indicator--${value}`,
      pattern: `[domain-name:value = '${value}']`,
      revoked,
    });
    const objects = [indicator(A), indicator(B, true), indicator(C)];
    for (const text of [json({ type: 'bundle', objects }), objects.map((one) => json(one)).join('\n')])
      expect(values(text)).toEqual([A, C]);
  });

  test('a MISP event is read with its marking', () => {
    const event = { uuid: '1', Tag: [{ name: 'tlp:red' }], Attribute: [{ type: 'domain', value: A, to_ids: true }] };
    expect(statements(json({ Event: event }))).toMatchObject([{ value: A, tlp: 'RED' }]);
  });

  test('lists that may differ in meaning are ambiguous', () => {
    expect(() => values(json({ blocked: [A], allowed: [B] }))).toThrow('indicators: blocked, allowed');
    expect(() => values(json({ bad: [{ ip: '192.0.2.1' }], good: [{ ip: '192.0.2.2' }] }))).toThrow('bad.ip, good.ip');
  });

  test('a marking reaches the rows within its object', () => {
    const text = json({
      tlp: 'green',
      results: [{ tags: [{ name: 'tlp:red' }], iocs: [{ value: A }] }, { iocs: [{ value: B }] }],
    });
    expect(statements(text).map(({ tlp }) => tlp)).toEqual(['RED', 'GREEN']);
  });
});

test.each([
  [`<!DOCTYPE html>\n<p>\n${A}\n`, 'HTML'],
  [`Warning\n<html><body>\n${A}\n</body></html>\n`, 'HTML'],
  [`["${A}", "b.exa`, 'cut short'],
  [`{"ip":"192.0.2.1"}\n{"ip":"192.0`, 'Line 2 is not whole JSON'],
  [`{"message":"Not found","url":"${REF}"}`, 'error message'],
  [`id,url\n"1","${URL_A}"\n"2","http://b.exa`, 'a quote on line 3 is never closed'],
  ['id,ip,port\n1,192.0.2.1,80\n2,192.0.2.2,80\n3,192.0.2.3', 'ends in the middle of line 4'],
])('%j is refused', (text, message) => {
  expect(() => readList(text)).toThrow(message);
  expect(() => readList(text)).toThrow(expect.objectContaining({ code: 'bad_response' }));
});

describe('a marking of the whole file', () => {
  const titles = [
    ...['TLP:\u00a0RED', 'TLP:\tRED', 'TLP – RED', '**TLP:** RED', '# TLP=RED', '  # _TLP:RED_', 'UNCLASSIFIED//TLP:RED'],
    ...['Traffic Light Protocol: RED', 'TLP level: Red', 'CERT.be advisory 17 - TLP:RED', 'TLP:RED,Do not share,Page 1'],
    'Page 1,Do not share,TLP:RED',
  ];
  const lists = [`${A}\n${B}`, `ioc,note,tlp\n${A},x,\n${B},y,green`, `1,${A},x\n2,${B},y`];
  test.each(titles)('%j', (title) => {
    for (const text of lists.flatMap((list) => [`${title}\n${list}\n`, `${list}\n${title}\n`]))
      expect(
        statements(text).map(({ value, tlp }) => `${value} ${tlp}`),
        text,
      ).toEqual([`${A} RED`, `${B} RED`]);
  });

  test.each([{ tlp: { level: 'red' } }, { marking: 'RED' }, { meta: { markings: [{ name: 'red' }] } }])('%j', (marking) => {
    for (const document of [{ ...marking, iocs: [A] }, [{ ...marking, ioc: A }]])
      expect(statements(JSON.stringify(document))).toMatchObject([{ value: A, tlp: 'RED' }]);
  });

  test('may be in a title that reads as a value, and is not that of a row that is left out', () => {
    expect(statements(`${A} Weekly list TLP:RED\n${B}`)[1]?.tlp).toBe('RED');
    expect(statements(`type,value,tlp\nmutex,abc,TLP:RED\ndomain,${A},TLP:GREEN`)[0]?.tlp).toBe('GREEN');
    expect(statements(`ioc,classification\n${A},Red team`)[0]?.tlp).toBeUndefined();
  });
});

describe('what is reported and not taken', () => {
  test.each([
    ...['Microsoft.com was spoofed by the actor', 'Outlook.com accounts were used to send mail', 'ASP.NET servers were targeted'],
    ...['2.4.49.0 is the affected version', 'github.com and gitlab.com were abused', 'github.com hosted the payload'],
    ...['The domain microsoft.com was spoofed', 'github.com for its tools.', 'Booking.com themed lures', 'Victim IP: 192.0.2.1'],
    ...['dropbox[.]com (legitimate, do not block)', 'Legitimate domains abused (do not block):\ndropbox[.]com'],
    ...['Victim IPs:\nThese addresses belong to our members.\n192.0.2.1', 'Files:\nsetup.py\nrun.sh', `Resources:\n${REF}`],
    ...['Contact:\ncert.example', `### 5. References\n${REF}`, '**Victims**\n192.0.2.1'],
    ...['||google.com^$domain=x.example', '||google.com^$third-party', `${B},${C}##.ad`, `${B}##.ad`, `${B}#@#.ad`, `${B}#?#p`],
    ...[`@@||${B}^$document`, `/ads/*$domain=${B}|${C}`],
    ...['hxxps://evil .example', 'hxxps://www.evil .co.example/a', 'hzzp://b.example/y', 'http://evil/a'],
  ])('%j', (text) => {
    expect(values(`${A}\n${text}`)).toEqual([A]);
    expect(skipped(`${A}\n${text}`)).not.toEqual([]);
  });

  test('in a table', () => {
    expect(values('Victim IPs:\nip,site\n192.0.2.1,HQ')).toEqual([]);
    expect(values(`${A},${B}##.ad\n${B},${C}##.ad`)).toEqual([]);
    expect(values(`Type,Value\nFile,invoice.zip\nFile,${md5}\nURL,hxxps://evil .example`)).toEqual([md5]);
    expect(values('ip,note\n192.0.2.1,x\nVictim IPs:\n192.0.2.2,y\nC2 servers:\n192.0.2.3,z')).toEqual([
      '192.0.2.1',
      '192.0.2.3',
    ]);
  });
});

describe('what is still taken', () => {
  const front = (host: string) => [`http://${host}/`, `https://${host}/`];
  const dshield = '192.0.2.0\t192.0.2.255\t24\t9\tNET\tNL\tabuse@a.example\n198.51.100.0\t198.51.100.255\t24\t8\tISP\tUS\tNone\n';
  const blocks = ['192.0.2.0/24', '198.51.100.0/24'];
  const commas = ['http://a.example/a,b/c.exe', 'http://b.example/d,e.php'];
  const unclear = ['http://a.example/a,b', 'http://b.example/d.php,1'];
  readsCleanly([
    ['values with remarks', `${A} C2 server for Emotet\n${B} - was used as C2\n${C} used by Emotet`, [A, B, C]],
    ['sure values in sentences', `a[.]example was the C2\n${md5} is the loader\nC2: ${B} was seen`, [A, md5, B]],
    ['under other headings', `Sites imitating legitimate ones:\n${A}\nFiles:\n${URL_A}\n# Contact:\n${B}`, [A, URL_A, B]],
    ['after a section of victims', `Victims:\nC2 servers:\n${A}\n## Report false positives to us\n${B}`, [A, B]],
    ['blocking rules', `||${A}^$important\n||${B}^$document,important\n||b.example/y^$all`, [A, B, URL_B, 'https://b.example/y']],
    [
      'defanged schemes',
      'hxtp://b.example/y\nmeow://b.example/y\nfxp://b.example/y\nhxxp[s]://b.example/y\nhxxp://b.example/y.',
      [URL_B, URL_B, 'ftp://b.example/y', 'https://b.example/y', URL_B],
    ],
    ['a defanged URL and a full stop in a cell', 'url,note\nhxxp://b.example/y.,x', [URL_B]],
    ...['', '# Start\tEnd\tNetmask\tAttacks\tName\tCountry\temail\n'].flatMap((header): Case[] => [
      ['a start, an end and a netmask', header + dshield, blocks],
      ['the column of the start', header + dshield, blocks, '1'],
    ]),
    ['a start and an end', 'start_ip,end_ip\n192.0.2.1,192.0.2.3', ['192.0.2.1', '192.0.2.2/31']],
    ['the same in JSON', '[{"first":"192.0.2.0","last":"192.0.2.3"}]', ['192.0.2.0/30']],
    ['a netmask', 'ip,netmask\n192.0.2.0,24\n198.51.100.0,255.255.255.0\n192.0.2.9,', [...blocks, '192.0.2.9']],
    ['a prefix without a header', '192.0.2.0,24\n198.51.100.0,24', blocks],
    ['a count without a header', '192.0.2.1,24\n192.0.2.4,30', ['192.0.2.1', '192.0.2.4']],
    ['a host of the type URL', `type,value\nurl,${A}\nURL,${B}:81\ndomain,${C}`, [...front(A), ...front(`${B}:81`), C]],
    ['a host in a column of URLs', `url,type\n${A},phishing\n${B},domain`, [...front(A), B]],
    ['a host in the only column, or with a label', `url\n${A}\nOthers:\nURL: ${B}\n${C}`, [...front(A), ...front(B), C]],
    ['a column of domains and URLs', `Domain/URL,note\n${A},x`, [A]],
    ['URLs with commas', commas.join('\n'), commas],
    ['whole URLs that are asked for', unclear.join('\n'), unclear, 'url'],
    ['URLs and labels', `${URL_B},phishing\n${URL_B},2030-01-02\n${URL_A},Emotet`, [URL_B, URL_B, URL_A]],
  ]);

  test('columns that may be something else are ambiguous', () => {
    expect(() => values(unclear.join('\n'))).toThrow('ambiguous whether the "," on line 1 is part of the URL');
    expect(() => values('from_ip,to_ip\n192.0.2.1,198.51.100.1')).toThrow('ambiguous');
  });
});

test("MISP's events are read however they are wrapped", () => {
  const Attribute = [A, B].map((value) => ({ type: 'domain', value, to_ids: true, deleted: value === B }));
  const event = { uuid: '1', Tag: [{ name: 'tlp:red' }] };
  const Event = { ...event, Attribute };
  const searched = { response: { Attribute: Attribute.map((one) => ({ ...one, Event: event })) } };
  const texts = [{ response: [{ Event }] }, [{ Event }], [Event], Event, searched].map((one) => JSON.stringify(one));
  for (const text of [...texts, `${JSON.stringify({ Event })}\n${JSON.stringify({ Event: event })}`])
    expect(statements(text), text).toMatchObject([{ value: A, tlp: 'RED' }]);
});

describe("a feed's answer", () => {
  const [options] = feedsOptions.parse([{ name: 'block', type: 'list', url: 'https://feeds.example/' }]) as [FeedOptions];
  function check(text: string) {
    const response = { status: 200, headers: {}, body: Buffer.from(text) };
    const feed = { get: (_: unknown, read: (answer: unknown) => unknown) => Promise.resolve(read(response)) };
    return listReader(options).check(feed as unknown as FeedAccess);
  }

  test.each([
    'Your IP 203.0.113.5 has been rate limited. Try again later.',
    'Access denied.\nClient IP: 203.0.113.5',
    'Forbidden\n203.0.113.5',
    'Too many requests from you\nIP: 203.0.113.5\nHost: feeds.example',
    'feeds.example is down for maintenance',
    '{"type":"https://tools.ietf.org/html/rfc9110#section-15.5.2","title":"Unauthorized"}',
    '{"success":false,"ip":"203.0.113.5"}',
    '{"status":429,"data":["203.0.113.5"]}',
  ])('%j is refused', (text) => expect(check(text)).rejects.toThrow('error message'));

  test.each([
    `${A}\n${B}\nbad_value`,
    `${A}\nthis is not an indicator\n${B}\nnor is this one\n???`,
    '192.0.2.1 # a scanner\nthis is not an indicator\n192.0.2.2',
    `${A} resolves to 192.0.2.1\n${B} C2 server`,
    `type,value\ndomain,${A}\ndomain,${B}\nemail,me@c.example\nmutex,abc`,
    JSON.stringify({ status: 200, message: 'OK', errors: [], data: [A, B] }),
  ])('%j is taken', (text) => expect(check(text)).resolves.toContain('Entries: 2'));
});

test('a very long line takes no quadratic time', () => {
  expect(values(`${A},`.repeat(50_000))).toHaveLength(50_000);
});
