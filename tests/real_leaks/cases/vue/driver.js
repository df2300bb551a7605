// A mailer renders delivery notices with Vue. One parcel has no address, so a slot throws while a
// component is set up. That leaves a block open, which collects the nodes of all later notices.
process.env.NODE_ENV = "production";
const readline = require("readline");
const { compile, createSSRApp } = require("vue");
const { renderToString } = require("vue/server-renderer");

const parcels = Array.from({ length: 20000 }, (_, n) => ({
  code: `PK${n}`,
  address: { street: `${n} Harbour Road` },
}));

const Preview = {
  setup(_, { slots }) {
    const [content] = slots.default();
    return { text: content.children[0].children };
  },
  render: compile("<small>{{ text }}</small>"),
};
const Letter = {
  components: { Preview },
  render: compile("<main><Preview><slot /></Preview><p>Thank you for your order.</p></main>"),
};
const Notice = {
  components: { Letter },
  props: ["parcel"],
  render: compile("<Letter>{{ parcel.code }} is going to {{ parcel.address.street }}</Letter>"),
};

const totals = { characters: 0, errors: 0 };

async function notify(someParcels) {
  for (const parcel of someParcels) {
    const app = createSSRApp(Notice, { parcel });
    app.config.errorHandler = () => totals.errors++;
    const html = await renderToString(app);
    totals.characters += html.length;
  }
}

async function main() {
  await notify(parcels.slice(0, 150));
  await notify([{ code: "PK-returned", address: null }]);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await notify(parcels.slice(0, 600));
    console.log("done");
  }
}

main();
