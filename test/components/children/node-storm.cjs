// A topology of npm's node-storm: a spout of sentences, and a bolt that splits them.
const storm = require('node-storm');
const worker = require('node-storm/lib/worker');

const sentences = ['the cow jumped', 'over the moon'];
const spout = storm.spout(function (sync) {
  if (sentences.length > 0) this.emit([sentences.shift()], { id: sentences.length });
  sync();
});
spout.on('ack', ({ id }) => {
  spout.collector.log(`acknowledged ${JSON.stringify(id)}`);
  spout.collector.sync();
});

const bolt = storm.basicbolt(function ({ tuple, stream }) {
  for (const word of tuple[0].split(' ')) {
    this.emit([word, stream], { stream: 'words' }).then((tasks) => this.log(`went to ${JSON.stringify(tasks)}`));
  }
});

const builder = storm.topologybuilder();
builder.setSpout('sentences', spout);
builder.setBolt('split', bolt).shuffleGrouping('sentences');
worker(builder.createTopology()).run();
