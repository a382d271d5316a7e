"""SQLAlchemy's stock dialect on both psycopgs: the ORM and reflection."""

import sqlalchemy as sa
from common import COLUMNS, LITERALS, URL, raises, show
from sqlalchemy import orm


class Base(orm.DeclarativeBase):
    pass


class Post(Base):
    __tablename__ = "posts"
    __table_args__ = {"comment": "What was written"}
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True, autoincrement=False)
    title: orm.Mapped[str] = orm.mapped_column(sa.String(40), index=True, comment="Shown first")
    likes: orm.Mapped[int] = orm.mapped_column(server_default="0")


def use_orm(engine):
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all(Post(id=n, title=f"post {n}") for n in range(4))
        session.commit()
        session.get(Post, 1).likes += 5
        session.delete(session.get(Post, 2))
        with raises(sa.exc.IntegrityError), session.begin_nested():
            session.add(Post(id=9, title=None))
        session.commit()
        show("post", session.execute(sa.select(Post.id, Post.likes).order_by(Post.id)))


def reflect(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE every ({COLUMNS})")
        connection.exec_driver_sql(f"INSERT INTO every SELECT {LITERALS}")
        connection.exec_driver_sql("CREATE MATERIALIZED VIEW feed AS SELECT id, likes FROM posts")
    inspector = sa.inspect(engine)
    print(sorted(inspector.get_table_names()), inspector.get_materialized_view_names())
    for name in ["every", "posts", "feed"]:
        show(name, inspector.get_columns(name))
    print(inspector.get_pk_constraint("posts"), inspector.get_indexes("posts"))
    print(inspector.get_table_comment("posts"), inspector.get_foreign_keys("posts"))
    metadata = sa.MetaData()
    metadata.reflect(engine)
    every = metadata.tables["every"]
    with engine.begin() as connection:
        connection.execute(every.insert(), dict(connection.execute(every.select()).one()._mapping))
        for row in connection.execute(every.select()):
            show("value", row)
        connection.exec_driver_sql("DROP MATERIALIZED VIEW feed")
    metadata.drop_all(engine)


for driver in ["psycopg", "psycopg2"]:
    engine = sa.create_engine(sa.make_url(URL).set(drivername=f"postgresql+{driver}"))
    use_orm(engine)
    reflect(engine)
