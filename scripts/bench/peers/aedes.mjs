// aedes.mjs FOLDER PORT: Aedes, as installed in FOLDER, on loopback.
import { createRequire } from 'node:module';
import { createServer } from 'node:net';

const [folder, port] = process.argv.slice(2);
const { Aedes } = await import(createRequire(`${folder}/`).resolve('aedes'));
const broker = await Aedes.createBroker({ concurrency: 10_000 });
createServer({ noDelay: true }, broker.handle).listen(Number(port), '127.0.0.1');
