// Real resolvers on loopback load our zones. They answer from a local zone, and can ask no other server.
import { execFileSync } from 'node:child_process';
import { Resolver } from 'node:dns/promises';
import { expect, test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { pages, store } from '../../support/intel.js';
import { deadPort } from '../../support/network.js';
import { debianProgram, directoryWith, serve } from '../../support/programs.js';
import { fileOf } from '../../support/validators.js';

/** The longest name that a zone may be given. */
const ZONE = `${'z'.repeat(46)}.rpz`;
const LONGEST = `a${`${'a'.repeat(47)}.`.repeat(4)}example`;

const EXAMPLE = `$TTL 1
@ SOA localhost. hostmaster.localhost. 1 1 1 1 1
@ NS localhost.
* A 203.0.113.1
in-range A 192.0.2.9
allowed-in-range A 192.0.2.10
v6 AAAA 2001:db8::7
`;

const bind = (port) => `options {
  directory "."; pid-file none; session-keyfile none; notify no; recursion no; dnssec-validation no;
  listen-on port ${port} { 127.0.0.1; }; listen-on-v6 { none; };
  response-policy { zone "${ZONE}"; zone "addresses.rpz"; } recursive-only no min-update-interval 0;
};
controls {};
zone "example" { type primary; file "example"; };
zone "${ZONE}" { type primary; file "domain"; };
zone "addresses.rpz" { type primary; file "ip"; };
`;

const unbound = (port) => `server:
  interface: 127.0.0.1@${port}
  username: ""
  chroot: ""
  directory: ""
  pidfile: ""
  use-syslog: no
  do-not-query-address: 0.0.0.0/0
  do-not-query-address: ::/0
  module-config: "respip iterator"
auth-zone:
  name: example
  zonefile: example
  for-downstream: no
rpz:
  name: ${ZONE}
  zonefile: domain
rpz:
  name: addresses.rpz
  zonefile: ip
`;

const RESOLVERS = {
  named: { debian: 'bind9', config: bind, args: ['-g', '-n', '1', '-c', 'config'], ready: ' running\n' },
  unbound: { debian: 'unbound', config: unbound, args: ['-d', '-c', 'config'], ready: 'start of service' },
};

test.each(Object.keys(RESOLVERS))(
  '%s blocks a name and its subdomains from our zone, and stops when it is allowed',
  async (program) => {
    const { debian, config, args, ready } = RESOLVERS[program];
    const { runOnce, withBackends, command, rows } = await deploy({});
    await runOnce();
    const listed = ['evil.example', 'a.deep.evil.example', LONGEST, `a${LONGEST}`, '192.0.2.0/28', '2001:db8::/64'];
    await withBackends(({ database }) => store(database, ...listed.map((value) => pages.listing('isac', value))));
    const serials = [];

    /** The names are asked for in a resolver that has the present zones. */
    async function expectAnswers({ blocked, resolved }) {
      const zoneOf = async (type) => (await command(['export', '--format', 'rpz', '--type', type])).stdout;
      const zones = { domain: await zoneOf('domain'), ip: await zoneOf('ip') };
      for (const zone of Object.values(zones)) {
        execFileSync(debianProgram('named-checkzone', 'bind9-utils'), [ZONE, fileOf('zone', zone)]);
        serials.push(Number(/SOA \S+ \S+ (\d+)/.exec(zone)[1]));
      }
      const port = await deadPort();
      const directory = directoryWith({ ...zones, example: EXAMPLE, config: config(port) });
      const stop = await serve(debianProgram(program, debian), args, directory, ready, 'SIGKILL');
      const resolver = new Resolver();
      resolver.setServers([`127.0.0.1:${port}`]);
      const answerTo = (name) =>
        resolver.resolve(name, name.startsWith('v6') ? 'AAAA' : 'A').then(
          () => 'resolved',
          ({ code }) => code,
        );
      const wanted = [...blocked.map((name) => [name, 'ENOTFOUND']), ...resolved.map((name) => [name, 'resolved'])];
      // BIND puts a policy in force a moment after it has loaded the zone.
      await expect
        .poll(() => Promise.all(wanted.map(async ([name]) => [name, await answerTo(name)])), { timeout: 30_000 })
        .toEqual(wanted);
      await stop();
    }

    const evil = [
      'evil.example',
      'www.evil.example',
      'deep.evil.example',
      'b.deep.evil.example',
      'cdn.evil.example',
      'b.cdn.evil.example',
    ];
    const later = ['ok.cdn.evil.example', 'www.ok.cdn.evil.example', 'allowed-in-range.example'];
    const always = [LONGEST, `www.${LONGEST}`, 'in-range.example', 'v6.example'];
    await expectAnswers({ blocked: [...evil, ...later, ...always], resolved: ['notevil.example'] });
    for (const value of ['ok.cdn.evil.example', '192.0.2.10']) await rows('allow', 'add', value, '--reason', 'ours');
    await expectAnswers({ blocked: [...evil, ...always], resolved: later });
    await rows('allow', 'add', 'evil.example', '--reason', 'ours');
    await expectAnswers({ blocked: always, resolved: [...evil, ...later, 'a.deep.evil.example'] });
    expect(serials).toEqual([...new Set(serials)].sort());
  },
);
