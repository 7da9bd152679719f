import * as assert from 'uvu/assert';
import { parseArguments } from '../../src/cli/arguments.ts';
import { test } from '../support/suite.ts';

const FLAGS = { offset: { type: 'string' }, tag: { type: 'string', multiple: true } };

test('a number below zero is a value wherever it stands', () => {
  const { values, positionals } = parseArguments(['-20', '--offset', '-5', '--tag', '-.5', 'x'], FLAGS, ['A', 'B']);
  assert.equal([{ ...values }, positionals], [{ offset: '-5', tag: ['-.5'] }, ['-20', 'x']]);
});

test('an unknown option names the nearest', () => {
  assert.throws(() => parseArguments(['--ofset', '1'], FLAGS), /unknown option --ofset\. Did you mean --offset\?/);
});

test.run();
