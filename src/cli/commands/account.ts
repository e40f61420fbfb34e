import { Option, type Command } from 'commander';
import { alert, company, licence, limit, user, type Limit } from '../../api/cloud/management-documents.js';
import { STRAINS } from '../../api/cloud/management-rules.js';
import { ManagementApi } from '../../api/cloud/management.js';
import { Failure } from '../../core/failure.js';
import { openCloud } from '../../pipeline/polling/open-sources.js';
import type { Cli } from '../cli.js';
import { confirm, yesOption, type Confirming } from '../confirm.js';
import { commaList, futureTime, wholeNumber } from '../arguments.js';
import { readSettings } from '../context.js';
import { formatOption, printRows, type Printing } from '../output.js';

type Action<Options> = (api: ManagementApi, options: Options, operand: string) => Promise<object | object[]>;

/** Adds a command that prints what `act` resolves to. */
type Add = <Options>(usage: string, summary: string, act: Action<Options>) => Command;

/** Returns a function that adds to `parent` the commands that print these columns. */
function commandsOf(cli: Cli, parent: Command, columns: string[]): Add {
  const isSecret = columns.includes('password');
  return <Options>(usage: string, summary: string, act: Action<Options>) => {
    // CSV would put an apostrophe before a password that begins like a formula.
    const format = isSecret ? formatOption().choices(['table', 'json']) : formatOption();
    const command = parent.command(usage).description(summary).addOption(format);
    return command.action(async () => {
      const { config, log } = readSettings(cli);
      const options = command.opts<Options & Printing>();
      const cloud = openCloud(config, { log }, 'account');
      const rows = await act(new ManagementApi(cloud), options, command.args[0] ?? '').finally(() => cloud.close());
      printRows(cli, columns, [rows].flat() as Record<string, unknown>[], options.format);
      if (isSecret) cli.say('This is the only time that the password is shown.');
    });
  };
}

const columnsOf = ({ shape }: { shape: object }): string[] => Object.keys(shape);
const anyNumber = wholeNumber(0, Number.MAX_SAFE_INTEGER);
const emailOption = (): Option => new Option('--email <addresses>', 'with commas between them').argParser(commaList);

interface UserOptions extends Confirming {
  email?: string[];
  description?: string;
  disabled?: boolean;
  oldExpires?: number;
}

function addUserCommands(users: Command, cli: Cli): void {
  const add = commandsOf(cli, users, columnsOf(user));
  const addSecret = commandsOf(cli, users, ['username', 'password']);
  const create: Action<UserOptions> = async (api, options, username) => {
    const { email = [], description = '', disabled } = options;
    await confirm(cli, options, `Create the user ${username}, who can never be deleted`);
    return api.createUser({ username, email_addresses: email, description, enabled: !disabled });
  };

  add('list', 'list the users', (api) => api.users());
  add('show <username>', 'show a user, by the whole name: u/company/name', (api, _, name) => api.user(name));
  addSecret('create <name>', "create a user, named without the company's prefix, and print the password", create)
    .addOption(emailOption().makeOptionMandatory())
    .option('--description <text>', 'what the user is for')
    .option('--disabled', 'create it disabled')
    .addOption(yesOption());
  add<UserOptions>('update <username>', "change a user's addresses or description", (api, { email, description }, name) =>
    api.updateUser(name, { email_addresses: email, description }),
  )
    .addOption(emailOption())
    .option('--description <text>', 'what the user is for');
  add('enable <username>', 'let a user in again', (api, _, name) => api.updateUser(name, { enabled: true }));
  add('disable <username>', 'lock a user out; users cannot be deleted', (api, _, name) =>
    api.updateUser(name, { enabled: false }),
  );
  addSecret<UserOptions>('reset-password <username>', 'issue a new password, and print it', async (api, options, username) => {
    await confirm(cli, options, `Replace the password of ${username}`);
    return { username, password: await api.resetPassword(username, options.oldExpires) };
  })
    .option('--old-expires <time>', 'when the old password stops working (default: in an hour)', futureTime())
    .addOption(yesOption());
}

interface LimitOptions {
  strain: (typeof STRAINS)[number];
  licence: number;
  user?: string;
  users?: string[];
  limit?: number;
  unlimited?: boolean;
}

async function listLimits(api: ManagementApi, { strain, licence: id, user: name }: Partial<LimitOptions>): Promise<Limit[]> {
  if (name) return api.limitsOfUser(name);
  if (strain && id !== undefined) return api.limitsOfLicence({ strain, id });
  const limits: Limit[] = [];
  for (const one of await api.licences()) {
    if (one.strain === (strain ?? one.strain) && one.id === (id ?? one.id)) limits.push(...(await api.limitsOfLicence(one)));
  }
  return limits;
}

function limitId(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new Failure('usage', "A limit's id is a whole number", { remedy: '`threatweir account limits list` shows them.' });
}

function addLimitCommands(limits: Command, cli: Cli): void {
  const add = commandsOf(cli, limits, columnsOf(limit));
  const addDeletion = commandsOf(cli, limits, ['id', 'deleted']);
  const strainOption = (): Option => new Option('--strain <strain>', "the licence's strain").choices(STRAINS);
  const licenceOption = (): Option => new Option('--licence <id>', "the licence's id").argParser(anyNumber);
  const withSize = (command: Command): Command =>
    command
      .option('--users <usernames>', 'whole names, with commas between them', commaList)
      .option('--limit <number>', 'how much they may use', anyNumber)
      .option('--unlimited', 'they may use all of the licence');
  const size = (options: LimitOptions): { is_unlimited?: boolean; limit?: number } => ({
    is_unlimited: options.unlimited ?? (options.limit === undefined ? undefined : false),
    limit: options.limit,
  });
  const create: Action<LimitOptions> = (api, options) =>
    api.createLimit({ strain: options.strain, license_id: options.licence, usernames: options.users ?? [], ...size(options) });
  const update: Action<LimitOptions> = (api, options, id) =>
    api.updateLimit(limitId(id), { usernames: options.users, ...size(options) });

  add('list', 'list the limits: all, or those of a licence or a user', listLimits)
    .addOption(strainOption())
    .addOption(licenceOption())
    .addOption(new Option('--user <username>', 'only those of this user').conflicts(['strain', 'licence']));
  withSize(add('create', "limit some users' share of a licence", create))
    .addOption(strainOption().makeOptionMandatory())
    .addOption(licenceOption().makeOptionMandatory());
  withSize(add('update <id>', 'change a limit', update));
  addDeletion<Confirming>('delete <id>', 'remove a limit', async (api, options, operand) => {
    const id = limitId(operand);
    await confirm(cli, options, `Delete limit ${id}`);
    await api.deleteLimit(id);
    return { id, deleted: true };
  }).addOption(yesOption());
}

function addAlertCommands(alerts: Command, cli: Cli): void {
  const add = commandsOf(cli, alerts, columnsOf(alert));
  const set: Action<{ email: string[]; thresholds: string[]; disabled?: boolean }> = async (api, options, product_id) => {
    const wanted = { product_id, emails: options.email, thresholds: options.thresholds.map(Number), enabled: !options.disabled };
    await api.setAlert(wanted);
    return wanted;
  };
  add('list', 'list the alerts', (api) => api.alerts());
  add('set <product>', "create or replace a product's alert", set)
    .addOption(emailOption().makeOptionMandatory())
    .requiredOption('--thresholds <percentages>', 'from 1 to 100, with commas between them', commaList)
    .option('--disabled', 'keep it, but send nothing');
}

export function addAccountCommands(program: Command, cli: Cli): void {
  const account = program.command('account').description("manage the company's users, limits and alerts in the cloud");
  commandsOf(cli, account, columnsOf(company))('company', 'show the company', (api) => api.company());
  commandsOf(cli, account, columnsOf(licence))('licences', 'list the licences', (api) => api.licences()).alias('licenses');
  addUserCommands(account.command('users').description('list and change users'), cli);
  addLimitCommands(account.command('limits').description("list and change the users' shares of licences"), cli);
  addAlertCommands(account.command('alerts').description('list and set e-mail alerts on usage'), cli);
}
