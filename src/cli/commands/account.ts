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

type Rows = object | object[];
type Action<Options> = (api: ManagementApi, options: Options, operand: string) => Promise<Rows>;

/** Adds a command that prints these columns of what `act` resolves to. */
function add<Options>(
  cli: Cli,
  parent: Command,
  usage: string,
  summary: string,
  columns: string[],
  act: Action<Options>,
): Command {
  const isSecret = columns.includes('password');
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
}

const columnsOf = ({ shape }: { shape: object }): string[] => Object.keys(shape);
const anyNumber = wholeNumber(0, Number.MAX_SAFE_INTEGER);
const emailOption = (): Option => new Option('--email <addresses>', 'with commas between them').argParser(commaList);

interface UserOptions {
  email?: string[];
  description?: string;
  disabled?: boolean;
  oldExpires?: number;
}

function addUserCommands(users: Command, cli: Cli): void {
  const columns = columnsOf(user);
  const secret = ['username', 'password'];
  add(cli, users, 'list', 'list the users', columns, (api) => api.users());
  add(cli, users, 'show <username>', 'show a user, by the whole name: u/company/name', columns, (api, _, name) => api.user(name));
  add<UserOptions & Confirming>(
    cli,
    users,
    'create <name>',
    "create a user, named without the company's prefix, and print the password",
    secret,
    async (api, options, username) => {
      await confirm(cli, options, `Create the user ${username}, who can never be deleted`);
      return api.createUser({
        username,
        email_addresses: options.email ?? [],
        description: options.description ?? '',
        enabled: !options.disabled,
      });
    },
  )
    .addOption(emailOption().makeOptionMandatory())
    .option('--description <text>', 'what the user is for')
    .option('--disabled', 'create it disabled')
    .addOption(yesOption());
  add<UserOptions>(
    cli,
    users,
    'update <username>',
    "change a user's addresses or description",
    columns,
    (api, { email, description }, name) => api.updateUser(name, { email_addresses: email, description }),
  )
    .addOption(emailOption())
    .option('--description <text>', 'what the user is for');
  add(cli, users, 'enable <username>', 'let a user in again', columns, (api, _, name) => api.updateUser(name, { enabled: true }));
  add(cli, users, 'disable <username>', 'lock a user out; users cannot be deleted', columns, (api, _, name) =>
    api.updateUser(name, { enabled: false }),
  );
  add<UserOptions & Confirming>(
    cli,
    users,
    'reset-password <username>',
    'issue a new password, and print it',
    secret,
    async (api, options, username) => {
      await confirm(cli, options, `Replace the password of ${username}`);
      return { username, password: await api.resetPassword(username, options.oldExpires) };
    },
  )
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
  const columns = columnsOf(limit);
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

  add(cli, limits, 'list', 'list the limits: all, or those of a licence or a user', columns, listLimits)
    .addOption(strainOption())
    .addOption(licenceOption())
    .addOption(new Option('--user <username>', 'only those of this user').conflicts(['strain', 'licence']));
  withSize(
    add<LimitOptions>(cli, limits, 'create', "limit some users' share of a licence", columns, (api, options) =>
      api.createLimit({ strain: options.strain, license_id: options.licence, usernames: options.users ?? [], ...size(options) }),
    ),
  )
    .addOption(strainOption().makeOptionMandatory())
    .addOption(licenceOption().makeOptionMandatory());
  withSize(
    add<LimitOptions>(cli, limits, 'update <id>', 'change a limit', columns, (api, options, id) =>
      api.updateLimit(limitId(id), { usernames: options.users, ...size(options) }),
    ),
  );
  add<Confirming>(cli, limits, 'delete <id>', 'remove a limit', ['id', 'deleted'], async (api, options, operand) => {
    const id = limitId(operand);
    await confirm(cli, options, `Delete limit ${id}`);
    await api.deleteLimit(id);
    return { id, deleted: true };
  }).addOption(yesOption());
}

function addAlertCommands(alerts: Command, cli: Cli): void {
  add(cli, alerts, 'list', 'list the alerts', columnsOf(alert), (api) => api.alerts());
  add<{ email: string[]; thresholds: string[]; disabled?: boolean }>(
    cli,
    alerts,
    'set <product>',
    "create or replace a product's alert",
    columnsOf(alert),
    async (api, { email, thresholds, disabled }, product_id) => {
      const wanted = { product_id, emails: email, thresholds: thresholds.map(Number), enabled: !disabled };
      await api.setAlert(wanted);
      return wanted;
    },
  )
    .addOption(emailOption().makeOptionMandatory())
    .requiredOption('--thresholds <percentages>', 'from 1 to 100, with commas between them', commaList)
    .option('--disabled', 'keep it, but send nothing');
}

export function addAccountCommands(program: Command, cli: Cli): void {
  const account = program.command('account').description("manage the company's users, limits and alerts in the cloud");
  add(cli, account, 'company', 'show the company', columnsOf(company), (api) => api.company());
  add(cli, account, 'licences', 'list the licences', columnsOf(licence), (api) => api.licences()).alias('licenses');
  addUserCommands(account.command('users').description('list and change users'), cli);
  addLimitCommands(account.command('limits').description("list and change the users' shares of licences"), cli);
  addAlertCommands(account.command('alerts').description('list and set e-mail alerts on usage'), cli);
}
