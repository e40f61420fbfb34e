import { Option, type Command } from 'commander';
import { parseAddress, type Address } from '../../config/server.js';
import { describe, Failure } from '../../core/failure.js';
import { parseTimeSpec, resolveTime, type TimeSpec } from '../../core/time.js';
import { loadTls } from '../../core/tls.js';
import { Simulator } from '../../simulator/index.js';
import {
  MADE_UP_FAMILIES,
  populate,
  populateAccount,
  populateFleet,
  populateSharing,
  startCallbacks,
  type Scenario,
} from '../../simulator/populate.js';
import { RECEIVERS, type ReceiverType } from '../../simulator/receivers/index.js';
import { WIRE_NAMES } from '../../simulator/wire-names.js';
import { argument, splitAtCommas, wholeNumber } from '../arguments.js';
import type { Cli } from '../cli.js';

interface SimulateOptions extends Scenario {
  listen: Address;
  seed: number;
  wireNames: keyof typeof WIRE_NAMES;
  envelope?: string;
  tlsCert?: string;
  tlsKey?: string;
  now?: TimeSpec;
  workers: number;
  callback?: string;
  receivers: boolean;
}

/** The simulator holds every entry in memory. */
const MAX_ENTRIES = 10_000_000;

async function simulate(cli: Cli, options: SimulateOptions): Promise<void> {
  if (options.families.length * options.days * 24 * options.perHour > MAX_ENTRIES) {
    throw new Failure('usage', `That is more than ${MAX_ENTRIES} entries`, { remedy: 'Lower --days or --per-hour.' });
  }
  const { tlsCert: cert, tlsKey: key } = options;
  if (!cert !== !key) throw new Failure('usage', 'Give both --tls-cert and --tls-key, or neither');
  const tls = cert ? loadTls({ cert, key }) : undefined;
  const stopping = cli.host.stopRequested();
  const simulator = await Simulator.start({ ...options, ...options.listen, tls }).catch((error: unknown) => {
    throw new Failure('refused', `The simulator cannot start: ${describe(error)}`, {
      remedy: 'Choose another address with --listen.',
    });
  });
  if (options.now) simulator.clock.set(resolveTime(options.now, simulator.clock.now()));
  populate(simulator, options);
  populateAccount(simulator);
  populateSharing(simulator);
  await populateFleet(simulator, options.workers);
  if (options.callback) startCallbacks(simulator, options.callback);
  const { username, password } = simulator.credentials;
  cli.print(`CLOUD_URL=${simulator.cloud.url}\nCLOUD_USER=${username}\nCLOUD_PASSWORD=${password}`);
  for (const { name, url } of simulator.fleet.addresses) cli.print(`${name.toUpperCase().replace('-', '_')}_URL=${url}`);
  if (options.workers > 0) cli.print(`WORKER_TOKEN=${simulator.fleet.addresses[0]?.token}`);
  for (const { type, url } of Object.values(simulator.sharing.settings)) cli.print(`${type.toUpperCase()}_FEED_URL=${url}`);
  cli.print(`FEED_TOKEN=${simulator.sharing.token}`);
  for (const type of options.receivers ? (Object.keys(RECEIVERS) as ReceiverType[]) : []) {
    const { settings } = await simulator.addReceiver(type);
    for (const [key, value] of Object.entries(settings))
      if (key !== 'type') cli.print(`${`${type}_${key}`.toUpperCase()}=${value}`);
  }
  cli.say(`Serving made-up feeds for ${options.families.join(', ')}. Ctrl-C stops it.`);
  await stopping;
  await simulator.close();
}

export function addSimulateCommand(program: Command, cli: Cli): void {
  const listen = new Option('--listen <host:port>', 'where to listen').argParser(argument(parseAddress));
  const names = new Option(
    '--wire-names <names>',
    "the words in paths, headers and envelopes: the documents', or the vendor's own",
  );
  const families = [...MADE_UP_FAMILIES, 'Emotet', 'CVE-2017-11882'];
  program
    .command('simulate')
    .summary('serve a stand-in for the cloud and the Workers')
    .description(
      'Serve a stand-in for the cloud and the Workers, with made-up data, and print its address and credentials. See docs/simulator.md.',
    )
    .addOption(listen.default(parseAddress('8481'), '127.0.0.1:8481'))
    .option('--seed <number>', 'the same seed gives the same data', wholeNumber(0, 2 ** 32), 1)
    .option('--families <names>', 'the families that have entries, with commas between them', splitAtCommas, families)
    .option('--days <number>', 'days of history', wholeNumber(0, 400), 30)
    .option('--per-hour <number>', 'entries an hour for each family', wholeNumber(0, 100_000), 20)
    .option('--now <time>', "where the service's clock starts", argument(parseTimeSpec))
    .addOption(names.choices(Object.keys(WIRE_NAMES)).default('neutral'))
    .option('--envelope <key>', 'the top-level key of responses, if not that of --wire-names')
    .option('--tls-cert <file>', 'a PEM certificate, with which the cloud serves HTTPS')
    .option('--tls-key <file>', 'its private key')
    .option('--workers <number>', 'Workers, which come with a Hub, each on a free port', wholeNumber(0, 50), 2)
    .option('--callback <url>', "where the Workers send their reports; {worker} stands for each one's name")
    .option('--receivers', 'also serve a stand-in for each type of destination, each on a free port', false)
    .action((options: SimulateOptions) => simulate(cli, options));
}
